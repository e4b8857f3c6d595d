package archive

import (
	"context"
	"errors"
	"time"

	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/archive/rule"
	"ttlarchive/internal/format"
	"ttlarchive/internal/settings"
)

// decisions reads what the rule needs to judge the rows of a day's current files.
func (a *Archive) decisions(ctx context.Context, day format.Day) (_ *rule.Day, err error) {
	d := &rule.Day{
		Day: day, Today: format.Today(time.Now()), FilterRevision: a.Manifest.FilterRevision,
	}
	d.Settings, err = a.Manifest.Parse()
	if err != nil {
		return nil, err
	}
	d.Holds, err = a.Holds(ctx)
	if err != nil {
		return nil, err
	}
	l := a.Ledger()
	d.Record, err = l.ReadDay(ctx, day)
	if err != nil {
		return nil, err
	}
	d.Superseded, err = l.Superseded(ctx, day)
	if err == nil && (d.RewriteStands() || d.Superseded != nil) {
		d.Removed, err = l.ReadRemoved(ctx, day)
	}
	return d, err
}

// decisionsForCopies is decisions for rows that are no longer current, on which every removal bears.
func (a *Archive) decisionsForCopies(ctx context.Context, day format.Day) (*rule.Day, error) {
	d, err := a.decisions(ctx, day)
	if err == nil && d.Removed == nil && len(d.Record.Removed) > 0 {
		d.Removed, err = a.Ledger().ReadRemoved(ctx, day)
	}
	return d, err
}

// sourceOf describes a file to the rule.
func sourceOf(file File, erasures *marker.Filter) rule.Source {
	source := rule.Source{Name: file.Name(), Stored: file.Stored}
	if !erasures.Empty() {
		source.Erasures = erasures.Test
	}
	return source
}

// ErrSettingsChanged stops a delete that rests on settings which no longer hold.
var ErrSettingsChanged = errors.New("the settings have changed since this began, so nothing more was deleted " +
	"by the old ones: run it again")

// ConfirmSettings reads archive.json again, before a delete that these settings allow.
func (a *Archive) ConfirmSettings(ctx context.Context, used *settings.Settings) error {
	m, err := LoadManifest(ctx, a.store)
	if err != nil || !m.Stored() && !a.Manifest.Stored() {
		return err
	}
	latest, err := m.Parse()
	if err != nil {
		return err
	}
	was, is := used.Text, latest.Text
	if was.Only != is.Only || was.Skip != is.Skip || was.ExcludeAttributes != is.ExcludeAttributes ||
		was.Deletes != is.Deletes {
		return ErrSettingsChanged
	}
	return nil
}

// confirmRetention reads archive.json again, since the owner may just have corrected it to save these very rows.
func (a *Archive) confirmRetention(ctx context.Context, used *settings.Settings) error {
	latest, err := LoadSettings(ctx, a.store)
	if err != nil {
		return err
	}
	if latest.RetentionDays != used.RetentionDays || latest.Text.RetentionRules != used.Text.RetentionRules {
		return ErrSettingsChanged
	}
	return nil
}
