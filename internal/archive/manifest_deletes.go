package archive

import (
	"context"

	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
)

// noteMissedDeletes sets MissedDeletes, after a change of the settings.
// Below Deletes=all the settings themselves tell, so it waits for the change to that.
func (m *Manifest) noteMissedDeletes(ctx context.Context, archive store.Store, was settings.Text) error {
	if m.MissedDeletes || m.Settings.Deletes != string(settings.DeletesAll) || !keptOtherDeletes(was, m.Settings) {
		return nil
	}
	days, err := EarliestDays(ctx, archive)
	m.MissedDeletes = len(days) > 0
	return err
}

// keptOtherDeletes reports whether, of a key's rows and deletes, the archive may have one and lack a later one.
// Even a new test of keys does that: it leaves out the deletes of keys that have rows already.
func keptOtherDeletes(was, now settings.Text) bool {
	if was.Deletes != now.Deletes || was.Only != now.Only || was.Skip != now.Skip {
		return true
	}
	if was.RetentionRules == now.RetentionRules {
		return false
	}
	earlier, err := settings.Parse(was)
	return err != nil || earlier.TestingMoreThan(was.PartitionKey, was.SortKey) != nil
}
