package archive

import (
	"context"

	"ttlarchive/internal/archive/rule"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

// This file puts each row of a replacement to the rule, and notes what its verdict means for the commit.

// watchAndAdmit is admit, after Watch has seen the row.
func (r *replacer) watchAndAdmit(file File) rowTest {
	admit := r.admit(file)
	if r.Watch == nil {
		return admit
	}
	watch := r.Watch(file)
	return func(ctx context.Context, c *query.Candidate) (bool, error) {
		if err := watch(ctx, c); err != nil || admit == nil {
			return true, err
		}
		return admit(ctx, c)
	}
}

// admit returns the test that puts each row of an input to the rule.
func (r *replacer) admit(file File) rowTest {
	source := sourceOf(file, r.Erasures.PendingFor(file))
	source.Thinning = r.Thinning
	if r.from != r.archive {
		source = deletedSource(file, r.Erasures)
	}
	judge := r.decisions.For(source)
	if judge.KeepsAll() && !source.Deleted {
		return nil
	}
	in := r.input(file)
	return func(ctx context.Context, c *query.Candidate) (bool, error) {
		verdict, err := judge.Judge(ctx, c)
		if err != nil {
			return false, err
		}
		in.tally.Count(verdict.Finding.Outcome)
		if r.Thinning != nil {
			r.mu.Lock()
			r.thinned.note(verdict)
			r.mu.Unlock()
		}
		if verdict.Finding.Waiting != nil {
			r.waiting.Store(true)
		}
		if verdict.Finding.Copy {
			in.copies++
		}
		if r.Confirmed && !verdict.Drop.Final() {
			return true, r.admitRedacted(c.Row, verdict) // settle takes the rest, and counts it once for all the copies
		}
		if !r.keeps(c.Row, &verdict) {
			r.noteDropped(c.Row, verdict)
			return false, nil
		}
		if err := r.admitRedacted(c.Row, verdict); err != nil {
			return false, err
		}
		_, err = r.redact(c.Row, verdict.Without)
		return true, err
	}
}

// admitRedacted is eraseAttributes, but leaves an outdated copy to settle. The ledger knows that by its content.
func (r *replacer) admitRedacted(row *format.Row, verdict rule.Verdict) error {
	if verdict.Redact == nil || r.decisions.IsOutdated(row) {
		return nil
	}
	return r.eraseAttributes(row, verdict)
}

// eraseAttributes applies the redactions that cover a row. Nothing can call those attributes back.
func (r *replacer) eraseAttributes(row *format.Row, verdict rule.Verdict) error {
	r.tombstones.Note(verdict.Finding, row)
	return rule.Redact(row, verdict.Redact)
}

// noteDropped keeps what the ledger and the tombstones must say of a row that is left out.
func (r *replacer) noteDropped(row *format.Row, verdict rule.Verdict) {
	if verdict.Count != "" {
		r.tombstones.Note(verdict.Finding, row)
		r.removals.Note(verdict.Count, row)
	}
	if verdict.Drop != rule.None && verdict.Drop != rule.Erasure {
		r.holdable.Store(true)
	}
	if verdict.Drop == rule.Rewrite {
		r.lossy.Store(true)
	}
	if verdict.Drop == rule.Retention {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.expired.Count(row)
	}
}

func (r *replacer) redact(row *format.Row, paths []item.Path) (redacted bool, err error) {
	if paths == nil {
		return false, nil
	}
	keys := row.Layout.Keys
	if err := r.decisions.Settings.CheckKeysKept(keys.Partition.Name, keys.Sort.Name); err != nil {
		return false, err
	}
	redacted, err = rule.Remove(row, paths)
	if redacted {
		r.lossy.Store(true)
	}
	return redacted, err
}

// settle returns the row to write for the copies of one deletion, or nil.
func (r *replacer) settle(ctx context.Context, copies []*format.Row) (row *format.Row, err error) {
	row = copies[0]
	if len(copies) > 1 {
		r.duplicates += int64(len(copies) - 1)
		var lossy bool
		row, lossy, err = r.decisions.Combine(copies)
		if lossy {
			r.lossy.Store(true)
		}
	}
	if err == nil && r.Complete != nil {
		err = r.Complete(row, &r.scratch)
	}
	judged := len(copies) == 1 && !r.Confirmed
	if err != nil || judged && !r.decisions.IsOutdated(row) {
		return row, err
	}
	verdict, err := r.combined.Judge(ctx, r.candidate.Stored(row))
	if err == nil && verdict.Redact != nil {
		err = r.eraseAttributes(row, verdict)
	}
	if err != nil || judged {
		return row, err
	}
	if verdict.Finding.Waiting != nil {
		r.waiting.Store(true)
	}
	if verdict.Held && r.Confirmed {
		r.loss.Held++
	}
	if verdict.Drop == rule.Rewrite {
		r.loss.Dropped++
	}
	if verdict.Drop != rule.None {
		r.noteDropped(row, verdict)
		return nil, nil
	}
	redacted, err := r.redact(row, verdict.Without)
	if redacted {
		r.loss.Redacted++
	}
	return row, err
}
