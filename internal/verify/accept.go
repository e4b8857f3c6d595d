package verify

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

var errNoLedger = errors.New("this archive has format 1, and so no ledger that could miss a file")

// AcceptLoss records that what is missing will not come back, so that it is no longer a problem.
// Unless write is set, it only reports that. The report is that of a quick check afterwards.
func AcceptLoss(ctx context.Context, a *archive.Archive, options RepairOptions) (*Report, error) {
	if !a.HasLedger() && a.SettingsLost() == nil {
		return nil, errNoLedger
	}
	write := options.Write
	options.Write = false
	options.Options = options.quickly()
	preview, err := Repair(ctx, a, options)
	if err != nil {
		return nil, err
	}
	if err := refuseIfRepairable(a, preview.Report); err != nil {
		return nil, err
	}
	if write && a.SettingsLost() != nil {
		a, err = startSettingsAnew(ctx, a, options)
		if err != nil {
			return nil, err
		}
	}
	found, err := Run(ctx, a, options.Options)
	if err != nil || !write {
		return found, err
	}
	if err := a.KeepProgress(ctx, func() error { return accept(ctx, a, found) }); err != nil {
		return nil, err
	}
	if _, err := a.SyncTable(ctx, archive.SyncOptions{AllDays: true}); err != nil {
		return nil, err
	}
	return Run(ctx, a, options.Options)
}

// refuseIfRepairable keeps a loss of rows, settings or the ledger from being accepted while it can be undone.
// A marker or a quarantine object may have been deleted on purpose, and this is how a user says so.
func refuseIfRepairable(a *archive.Archive, preview *Report) error {
	for _, found := range preview.Repaired {
		isProblem := slices.ContainsFunc(preview.Losses(), func(p *store.Problem) bool { return p.URL == found.URL })
		isVital := strings.HasSuffix(found.URL, ".parquet") || found.URL == a.Store().URL(format.ManifestKey) ||
			strings.HasPrefix(found.URL, a.Store().URL(format.HoldPrefix))
		if isProblem && isVital || found.From == fromEarlierLedger {
			return refuse("%s can still be brought back from %s: run verify --repair first. "+
				"To give it up on purpose, delete its versions", found.URL, found.From)
		}
	}
	return nil
}

func startSettingsAnew(ctx context.Context, a *archive.Archive, options RepairOptions) (*archive.Archive, error) {
	if err := a.StartSettingsAnew(ctx); err != nil {
		return nil, err
	}
	r := &repairer{RepairOptions: options, archive: a}
	err := r.reopen(ctx, a.Unlocked())
	return r.archive, err
}

func accept(ctx context.Context, a *archive.Archive, found *Report) error {
	l := a.Ledger()
	now := time.Now().UTC().Truncate(time.Second)
	if err := acceptLostLedger(ctx, a, found, now); err != nil {
		return err
	}
	if err := l.AcceptLostObjects(ctx, found.ledgerObjects); err != nil {
		return err
	}
	for _, entry := range found.missing {
		err := l.Update(ctx, archive.FileOf(entry).Day, func(record *ledger.Day) error {
			record.AcceptLoss(entry, now)
			return nil
		})
		if err != nil {
			return err
		}
	}
	var markers []string
	for _, key := range found.deletedObjects {
		day, dated := format.DayOfKey(key)
		if !dated {
			markers = append(markers, key)
			continue
		}
		err := l.Update(ctx, day, func(record *ledger.Day) error {
			record.AcceptLostObject(key, now)
			return nil
		})
		if err != nil {
			return err
		}
	}
	if err := l.AcceptDeleted(ctx, markers, now); err != nil {
		return err
	}
	_, err := a.AdoptAll(ctx, format.Days{})
	return err
}

// acceptLostLedger starts the lost parts of the ledger anew.
func acceptLostLedger(ctx context.Context, a *archive.Archive, found *Report, now time.Time) error {
	l := a.Ledger()
	for _, day := range found.lostDays {
		err := l.Mend(ctx, day, func(record *ledger.Day) error {
			record.AcceptLostRecord(now)
			return nil
		})
		if err != nil {
			return err
		}
	}
	if !found.rootLost {
		return nil
	}
	return l.AcceptLostRoot(ctx, now)
}
