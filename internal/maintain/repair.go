package maintain

import (
	"context"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/verify"
)

// Repair is verify.Repair, and what must follow it. Compaction joins the attributes that came back
// with their rows. The sweeps delete the versions that an erasure had to leave for the repair.
func Repair(ctx context.Context, a *archive.Archive, options verify.RepairOptions) (*verify.Report, error) {
	done, err := verify.Repair(ctx, a, options)
	if err != nil || !options.Write || done.Archive.SettingsLost() != nil {
		return done.Report, err
	}
	// What these cannot read or delete is for the maintainer or erase to report.
	for _, day := range done.Unmerged {
		if _, err := compact.Run(ctx, done.Archive, compact.Options{Days: format.OneDay(day)}); err != nil {
			return nil, err
		}
	}
	if len(done.Repaired) == 0 {
		return done.Report, nil
	}
	if _, err := erase.SweepRecords(ctx, done.Archive, nil); err != nil {
		return nil, err
	}
	_, err = erase.SweepData(ctx, done.Archive, options.Days, false)
	return done.Report, err
}
