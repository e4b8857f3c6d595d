package archive

import (
	"context"
	"slices"
	"time"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/rule"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/sink"
	"ttlarchive/internal/store"
	"ttlarchive/internal/stream"
)

// To thin a day is to take out the rows and records whose retention has ended, while others stay:
// those of a kind that is kept longer, and those that are held.

// Thinned is what thinning has made of an object.
type Thinned struct {
	// Rows counts what it has dropped, and Periods has the numbers of days that those had outlived.
	Rows    int64
	Periods []int
	// Held means that a hold has kept some.
	Held bool
}

func (t *Thinned) note(verdict rule.Verdict) {
	t.Held = t.Held || verdict.Held
	if verdict.Drop != rule.Retention {
		return
	}
	t.Rows++
	if !slices.Contains(t.Periods, verdict.Period) {
		t.Periods = append(t.Periods, verdict.Period)
	}
}

func thinnedBy(s *settings.Settings) ledger.Thinned {
	return ledger.Thinned{At: time.Now().UTC(), Days: s.RetentionDays, Rules: s.RetentionRules.String()}
}

// ThinQuarantine stores a quarantine object again without the records that have outlived both given and the
// retention in archive.json. It returns the key of what stays, if anything does. What cannot be read stays.
func (a *Archive) ThinQuarantine(
	ctx context.Context, object store.Content, given settings.Retention,
) (restKey string, _ Thinned, _ error) {
	day, entries, unreadable := ingest.ReadQuarantine(object.Key, object.Bytes)
	if unreadable != nil {
		return object.Key, Thinned{}, nil //nolint:nilerr // replay reports it
	}
	decisions, err := a.decisions(ctx, day)
	if err != nil {
		return "", Thinned{}, err
	}
	judge := decisions.For(rule.Source{Name: object.Key, Stored: object.Stored, Thinning: &given})
	rest, thinned, err := unexpired(ctx, judge, ingest.NewBuilder(decisions.Settings), entries)
	if err != nil || thinned.Rows == 0 {
		return object.Key, thinned, err
	}
	if err := a.confirmRetention(ctx, decisions.Settings); err != nil {
		return "", Thinned{}, err
	}
	err = a.Ledger().Update(ctx, day, func(record *ledger.Day) error {
		record.ThinUncounted(thinnedBy(decisions.Settings))
		return nil
	})
	if err == nil && len(rest) > 0 {
		restKey = format.QuarantineKey(day, format.EncodeQuarantine(rest))
		err = sink.PutQuarantine(ctx, a.store, day, rest)
	}
	if err != nil {
		return "", Thinned{}, err
	}
	dropped := Dropped{Holds: a.CheckHolds(decisions.Holds.IDs())}
	return restKey, thinned, a.DeleteRecords(ctx, a.store, object.Key, dropped)
}

// unexpired returns the entries that retention keeps. It tests each as the row that it would become.
func unexpired(
	ctx context.Context, judge *rule.Rule, builder *ingest.Builder, entries []format.Quarantined,
) (rest []format.Quarantined, thinned Thinned, _ error) {
	var record stream.Record
	for _, entry := range entries {
		verdict, err := judge.Judge(ctx, builder.Candidate(ingest.Restore(&record, entry)))
		if err != nil {
			return nil, Thinned{}, err
		}
		thinned.note(verdict)
		if verdict.Drop != rule.Retention {
			rest = append(rest, entry)
		}
	}
	return rest, thinned, nil
}
