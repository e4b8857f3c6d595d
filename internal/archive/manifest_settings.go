package archive

import (
	"context"
	"errors"
	"slices"

	"ttlarchive/internal/format"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
)

// Apply makes s the archive's settings. It returns a *settings.Error if they
// would rename a key that stored rows use, or retype a column.
func (m *Manifest) Apply(ctx context.Context, archive store.Store, s *settings.Settings) error {
	if !m.Stored() || s.PartitionKey != m.Settings.PartitionKey || s.SortKey != m.Settings.SortKey {
		layout, err := storedLayout(ctx, archive)
		if err != nil {
			return err
		}
		if layout != nil {
			if err := m.checkKeys(s, layout.Keys); err != nil {
				return err
			}
			m.Columns = m.Columns.Union(layout.Columns)
		}
	}
	for _, column := range s.Columns {
		if i := m.Columns.Index(column.Name); i >= 0 && m.Columns[i].Type != column.Type {
			return settings.Columns.Errorf(
				"the column %s has been a %s, and files that hold it as one would break every query: "+
					"keep that type, or use a new name, as in %s:%s:%s",
				column.Name,
				m.Columns[i].Type,
				column.Path,
				column.Type,
				m.Columns.Union(s.Columns).FreeName(column.Path),
			)
		}
	}
	if s.RetentionRules != nil {
		if err := m.RaiseToFormat3(ctx, archive); err != nil {
			return settings.RetentionRules.Errorf("%w", err)
		}
	}
	m.Settings = s.Text
	m.Columns = m.Columns.Union(s.Columns)
	return nil
}

// Parse returns the stored settings.
func (m *Manifest) Parse() (*settings.Settings, error) { return settings.Parse(m.Settings) }

// LoadSettings returns the settings that archive.json holds now.
func LoadSettings(ctx context.Context, archive store.Store) (*settings.Settings, error) {
	m, err := LoadManifest(ctx, archive)
	if err != nil {
		return nil, err
	}
	return m.Parse()
}

// StoredKeys returns the names and types of the keys as a data file gives them,
// or none if there is no such file.
func StoredKeys(ctx context.Context, archive store.Store) (format.Keys, error) {
	layout, err := storedLayout(ctx, archive)
	if layout == nil {
		return format.Keys{}, err
	}
	return layout.Keys, nil
}

func (m *Manifest) checkKeys(s *settings.Settings, stored format.Keys) error {
	const advice = "keep the name, or start a new archive for the other table"
	switch {
	case stored.Partition.Name == "":
		return nil
	case s.PartitionKey != stored.Partition.Name && (s.PartitionKey != "" || m.Settings.PartitionKey != ""):
		return settings.PartitionKey.Errorf(
			"the archive already has rows whose partition key is %q: %s", stored.Partition.Name, advice)
	case s.SortKey == stored.Sort.Name || s.SortKey == "" && m.Settings.SortKey == "":
		return nil
	case stored.Sort.Name == "":
		return settings.SortKey.Errorf("the archive already has rows without a sort key: " +
			"leave it empty, or start a new archive for the other table")
	}
	return settings.SortKey.Errorf("the archive already has rows whose sort key is %q: %s", stored.Sort.Name, advice)
}

// storedLayout returns that of an early data file, preferring one that has
// keys, or nil if there is none. The files are the truth: the function writes
// them without telling the manifest, and records can supply the key names.
func storedLayout(ctx context.Context, archive store.Store) (layout *format.Layout, err error) {
	const maxOpened = 32
	opened := 0
	for file, err := range walk(ctx, archive, format.Days{}, nil) {
		if err != nil {
			return nil, err
		}
		source := store.NewReader(ctx, archive, file.Object)
		content, err := format.Open(source, file.Size)
		failed := source.Err()
		if failed != nil && !errors.Is(failed, store.ErrNotFound) && !errors.Is(failed, store.ErrUnreadable) {
			return nil, failed
		}
		if err == nil { // a damaged file is for verify to report
			layout = content.Layout
		}
		opened++
		if opened == maxOpened || layout != nil && layout.Keys.Partition.Name != "" {
			break
		}
	}
	return layout, nil
}

// declare returns every typed column ever declared, these included. A column's
// place among them gives it its field id, so a new one is stored there first.
func (a *Archive) declare(ctx context.Context, columns format.Columns) (format.Columns, error) {
	declared := *a.declared.Load()
	all := slices.Clone(declared).Union(columns)
	if len(all) == len(declared) {
		return declared, nil
	}
	if a.Manifest.Stored() {
		m, err := UpdateManifest(ctx, a.store, func(m *Manifest) error {
			m.Columns = m.Columns.Union(columns)
			return nil
		})
		if err != nil {
			return nil, err
		}
		all = m.Columns
	}
	a.declared.Store(&all)
	return all, nil
}

// HasOurFieldIDs reports whether a file's columns have the ids that this archive gives them.
func (a *Archive) HasOurFieldIDs(ctx context.Context, content *format.File) (bool, error) {
	if content.HasFieldIDs(*a.declared.Load()) {
		return true, nil
	}
	m, err := LoadManifest(ctx, a.store) // a column may just have been declared
	if err != nil || !m.Stored() {
		return false, err
	}
	a.declared.Store(&m.Columns)
	return content.HasFieldIDs(m.Columns), nil
}
