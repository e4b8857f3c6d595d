package archive

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	json "github.com/go-json-experiment/json/v1"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
)

// Manifest is the content of archive.json: the table, the settings and the
// history that says which changes to them are safe. Reading rows does not need it.
type Manifest struct {
	Format int `json:"format"`
	// Table is the one whose items the archive holds, if that is known.
	Table string `json:"table,omitempty"`
	// Stack is the id of the stack that owns the settings, if one does.
	Stack string `json:"stack,omitempty"`
	// StackReads is the newest format that the stack's functions read, and those that it can roll back to.
	StackReads int `json:"stack_reads,omitzero"`
	// Database is that stack's Glue database, whose table must project FirstDay.
	Database string `json:"database,omitempty"`
	// TablePrefix goes before the names of that table and its view.
	TablePrefix string        `json:"table_prefix,omitempty"`
	Settings    settings.Text `json:"settings"`
	// Rollback is what the stack's last update replaced, if it renamed the table or a key.
	Rollback *Deployment `json:"rollback,omitempty"`
	// Columns is every typed column ever declared. Their names are spoken for.
	Columns format.Columns `json:"columns"`
	// FirstDay is no later than any dated row, or nil if there are none yet.
	FirstDay *format.Day `json:"first_day"`
	// Salt keys the hashes in erasure markers.
	Salt string `json:"salt"`
	// Revision rises with each change, so that a repair can tell the newest of several versions.
	Revision int64 `json:"revision,omitzero"`
	// FilterRevision is the Revision that last changed Only or Skip.
	FilterRevision int64 `json:"filter_revision,omitzero"`
	// MissedDeletes means that a row may be followed by an application's delete that the archive lacks,
	// whatever the settings are now.
	MissedDeletes bool `json:"missed_deletes,omitzero"`

	stored bool
}

// Stored reports whether archive.json existed when it was read.
func (m *Manifest) Stored() bool { return m.stored }

// LoadManifest reads archive.json. Where there is none, it returns that of a new archive.
func LoadManifest(ctx context.Context, archive store.Store) (*Manifest, error) {
	content, _, err := store.Confirming(archive).Get(ctx, format.ManifestKey)
	if errors.Is(err, store.ErrNotFound) {
		return NewManifest(), nil
	}
	if err != nil {
		return nil, err
	}
	return decodeManifest(archive, content)
}

// NewManifest returns that of an archive that is yet to be made.
func NewManifest() *Manifest {
	return &Manifest{Format: format.FirstVersion, Columns: format.Columns{}, Salt: rand.Text()}
}

// firstManifest is for a store without archive.json. A new archive gets format 2.
// Files without a ledger are of format 1, and old functions may still be at work on them.
func firstManifest(ctx context.Context, archive store.Store) (*Manifest, error) {
	m := NewManifest()
	hasLedger, err := ledger.Exists(ctx, archive)
	if err != nil {
		return nil, err
	}
	days, err := EarliestDays(ctx, archive)
	if hasLedger || len(days) == 0 {
		m.Format = format.Version
	}
	if err != nil || len(days) == 0 && !hasLedger {
		return m, err
	}
	held, err := hasHolds(ctx, archive)
	if held { // archive.json was lost
		m.Format = format.LatestVersion
	}
	return m, err
}

func decodeManifest(archive store.Store, content []byte) (*Manifest, error) {
	m := &Manifest{stored: true}
	err := json.Unmarshal(content, m)
	if m.Format > format.LatestVersion || err == nil {
		err = format.CheckVersionUpTo(m.Format, format.LatestVersion) // a newer one need not parse
	}
	if err == nil {
		return m, nil
	}
	if _, newer := errors.AsType[*format.NewerError](err); !newer {
		err = fmt.Errorf("%w (%w): %s", ErrSettingsDamaged, err, settingsAdvice)
	}
	return nil, fmt.Errorf("read %s: %w", archive.URL(format.ManifestKey), err)
}

// UpdateManifest applies change to the newest manifest and stores the result.
// Change runs again whenever another writer came first.
func UpdateManifest(ctx context.Context, archive store.Store, change func(*Manifest) error) (*Manifest, error) {
	var m *Manifest
	confirming := store.Confirming(archive)
	err := store.Update(ctx, confirming, format.ManifestKey, func(content []byte) (after []byte, err error) {
		if content == nil {
			m, err = firstManifest(ctx, archive)
		} else {
			m, err = decodeManifest(archive, content)
		}
		if err != nil {
			return nil, err
		}
		before, _ := m.encode() // it has just been decoded
		was := m.Settings
		if err := change(m); err != nil {
			return nil, err
		}
		if err := m.noteMissedDeletes(ctx, archive, was); err != nil {
			return nil, err
		}
		if !m.Stored() && m.Format >= format.Version { // the root comes first
			if err := ledger.Create(ctx, archive); err != nil {
				return nil, err
			}
		}
		after, err = m.encode()
		if !m.Stored() || err != nil {
			return after, err
		}
		if bytes.Equal(before, after) {
			return nil, nil
		}
		m.Revision++
		if was.Only != m.Settings.Only || was.Skip != m.Settings.Skip {
			m.FilterRevision = m.Revision
		}
		return m.encode()
	})
	return m, err
}

func (m *Manifest) encode() ([]byte, error) {
	var content bytes.Buffer
	encoder := json.NewEncoder(&content)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(m)
	return content.Bytes(), err
}

// Cover lowers the first day as far as these days need. Undated rows do not
// count: they would make Athena list every day since 1970.
func (m *Manifest) Cover(days ...format.Day) {
	for _, day := range days {
		if !m.Covers(day) {
			m.FirstDay = &day
		}
	}
}

// Covers reports whether Cover would leave the first day as it is.
func (m *Manifest) Covers(day format.Day) bool {
	return day == format.Undated || m.FirstDay != nil && *m.FirstDay <= day
}

// Deployment is what a stack asks of its archive.
type Deployment struct {
	Table    string        `json:"table"`
	Settings settings.Text `json:"settings"`
}
