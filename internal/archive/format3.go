package archive

import (
	"context"
	"errors"

	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// ErrStackTooOld refuses what would stop a stack's functions, or those that it can roll back to.
var ErrStackTooOld = errors.New("this needs an archive of format 3, which its stack's functions may not read: " +
	"redeploy first, from this release and with the settings as they are, and wait for the maintainer's next run")

var errNoLedger = errors.New("this needs an archive of format 3, and this one has format 1: " +
	"run ttlarchive compact first")

// RaiseToFormat3 comes before storing what a release of format 2 would get wrong. From then
// on, such a release refuses the archive. There is no way back.
func (a *Archive) RaiseToFormat3(ctx context.Context) error {
	if err := a.BeginWriting(ctx); err != nil || a.Manifest.Format == format.LatestVersion {
		return err
	}
	_, err := a.UpdateManifest(ctx, func(m *Manifest) error { return m.RaiseToFormat3(ctx, a.store) })
	return err
}

// RaisedToFormat3 reports whether that was done since the archive was opened.
func (a *Archive) RaisedToFormat3() bool { return a.raisedTo3.Load() }

// RaiseToFormat3 is for a change of archive.json that itself needs format 3. It stores nothing.
func (m *Manifest) RaiseToFormat3(ctx context.Context, archive store.Store) error {
	if m.Format == format.LatestVersion {
		return nil
	}
	if m.Stack != "" && m.StackReads < format.LatestVersion {
		return ErrStackTooOld
	}
	current := m
	if !m.Stored() {
		var err error
		if current, err = firstManifest(ctx, archive); err != nil {
			return err
		}
	}
	switch {
	case current.Format > format.FirstVersion:
		m.Format = format.LatestVersion
		return nil
	case m.Stack != "":
		return ErrRedeployFirst
	}
	return errNoLedger
}

// MendFormat raises an archive again whose archive.json is from before its first hold, since
// readers look for holds only in format 3. The stack was known to read that when the hold was placed.
func (a *Archive) MendFormat(ctx context.Context) error {
	if a.Manifest.Format != format.Version {
		return nil
	}
	if found, err := hasHolds(ctx, a.store); !found {
		return err
	}
	_, err := a.UpdateManifest(ctx, func(m *Manifest) error {
		m.Format = format.LatestVersion
		return nil
	})
	if err == nil {
		_, err = a.ListHolds(ctx)
	}
	return err
}

func hasHolds(ctx context.Context, archive store.Store) (bool, error) {
	holds, err := store.Collect(archive.List(ctx, format.HoldPrefix))
	return len(holds) > 0, err
}
