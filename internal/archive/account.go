package archive

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/rule"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
)

// Account is what some copies of one day's files hold that the archive does not account for.
type Account struct {
	// Gaps has an entry for each copy that holds any such row, in the order of the copies.
	Gaps []Gap
	// Rewritten counts the deletions among the Gaps that only undoing a rewrite would bring back, each once.
	Rewritten int64
	// Problems holds the copies that could not be read.
	Problems Problems

	from   *Archive
	claims *claims
}

// Gap counts the rows of one copy that no current file holds as fully as the rule demands.
type Gap struct {
	File
	// Rows counts all that the copy holds.
	Rows int64
	// Lost are those that no decision covers. Expired and Rewritten went by one that the settings no longer back.
	Lost, Expired, Rewritten int64
	// Lesser means that a current file holds some of them, but without an attribute.
	Lesser bool
}

// Wanted counts the rows that a repair brings back.
func (g Gap) Wanted(undoRewrites bool) int64 {
	if undoRewrites {
		return g.Lost + g.Expired + g.Rewritten
	}
	return g.Lost + g.Expired
}

// Account compares copies in another store with the archive's files of their day. A preview
// gives, as arriving, the copies that it would have brought back by now.
func (a *Archive) Account(ctx context.Context, from *Archive, copies []File, arriving []Copy) (*Account, error) {
	day := copies[0].Day
	for {
		account := &Account{from: from}
		gaps := make([]Gap, len(copies))
		var err error
		account.claims, err = a.settleClaims(ctx, day, arriving, func(c *claims, erasures *Erasures) (err error) {
			account.Problems, err = EachFile(ctx, copies, func(ctx context.Context, file File) error {
				i := slices.IndexFunc(copies, file.Same)
				gaps[i] = Gap{File: file}
				return c.addFile(ctx, from, i, &gaps[i], erasures)
			})
			return err
		})
		if errors.Is(err, errHolderGone) {
			continue
		}
		if err != nil {
			return nil, err
		}
		account.Rewritten = account.claims.count(gaps)
		account.Gaps = slices.DeleteFunc(gaps, func(gap Gap) bool {
			return gap.Wanted(true) == 0 || account.Problems[gap.Key()] != nil
		})
		return account, nil
	}
}

// Recover brings back the rows that an account has found, and no other.
func (a *Archive) Recover(ctx context.Context, account *Account, erasures *Erasures, undoRewrites bool) error {
	var left []File
	for _, gap := range account.Gaps {
		switch wanted := gap.Wanted(undoRewrites); {
		case gap.Lost == gap.Rows && gap.Generation == 0: // under its own name, as if it had never gone
			if err := a.BringBack(ctx, Copy{In: account.from, File: gap.File}, erasures); err != nil {
				return err
			}
		case wanted > 0:
			left = append(left, gap.File)
		}
	}
	for len(left) > 0 {
		request := Replacement{Day: left[0].Day, Inputs: left, Erasures: erasures}
		r, err := a.newReplacer(request, account.from, account.claims.decisions)
		if err != nil {
			return err
		}
		r.keeps = func(row *format.Row, verdict *rule.Verdict) bool {
			account.claims.spareCurrent(row, verdict)
			return verdict.Drop == rule.None && account.claims.isWanted(row, undoRewrites)
		}
		result, err := r.run(ctx, func(ctx context.Context, _ []File) error {
			return r.commit(ctx, func(record *ledger.Day) error { return replaceIn(record, nil, r.outputs.entries) })
		})
		if err := cmp.Or(err, result.Problems.first()); err != nil {
			return err
		}
		left = Pick(left, func(file File) bool { return !slices.ContainsFunc(result.Removed, file.Same) })
	}
	return nil
}

// Record is a stream record in a deleted object, as the row that it would become.
type Record struct {
	Row   *format.Row
	Known query.Known
	// In is the object, under its key in the archive.
	In store.Object
}

// Absence says whether the archive accounts for a deletion, and if not, why it is absent.
type Absence struct {
	Unaccounted bool
	// Undoable is the decision by which it went, or none if it is lost.
	Undoable rule.Decision
}

// AccountRecords is Account for records of one day.
func (a *Archive) AccountRecords(ctx context.Context, records []Record, arriving []Copy) ([]Absence, error) {
	for {
		c, err := a.settleClaims(ctx, records[0].Row.Day(), arriving, func(c *claims, erasures *Erasures) error {
			var candidate query.Candidate
			for i, record := range records {
				source := deletedSource(File{Object: record.In}, erasures)
				source.Name = record.In.Key
				err := c.add(ctx, c.decisions.For(source), i, candidate.Decoded(record.Row, record.Known))
				if err != nil {
					return err
				}
			}
			return nil
		})
		if errors.Is(err, errHolderGone) {
			continue
		}
		if err != nil {
			return nil, err
		}
		absences := make([]Absence, len(records))
		for i := range c.rows {
			// A replay applies the exclusions, so a row that lacks an attribute accounts for its record.
			if origin := c.origins[c.rows[i].origin]; c.states[i] == absent {
				absences[origin.copy] = Absence{Unaccounted: true, Undoable: origin.undoable}
			}
		}
		return absences, nil
	}
}

// errHolderGone means that a current file was replaced while it was being compared.
var errHolderGone = errors.New("a file of the day has been replaced")

// settleClaims has collect name the rows that the rule keeps, and looks for them in the current files.
// It lists those before it reads the decisions, since a decision is recorded before its delete.
func (a *Archive) settleClaims(
	ctx context.Context, day format.Day, arriving []Copy, collect func(*claims, *Erasures) error,
) (*claims, error) {
	listing, err := a.List(ctx, format.OneDay(day))
	if err != nil {
		return nil, err
	}
	decisions, err := a.decisionsForCopies(ctx, day)
	if err != nil {
		return nil, err
	}
	markers, err := a.loadMarkers(ctx)
	if err != nil {
		return nil, err
	}
	if err := a.merging.Acquire(ctx, mergeSlots/2); err != nil { // the claims take the memory of a merge
		return nil, err
	}
	defer a.merging.Release(mergeSlots / 2)
	c := newClaims(decisions)
	if err := collect(c, &Erasures{Set: markers}); err != nil {
		return nil, err
	}
	c.sort()
	holders := slices.Clone(arriving)
	for _, file := range listing.Files() {
		holders = append(holders, Copy{In: a, File: file})
	}
	for _, holder := range holders {
		err := c.settle(ctx, holder)
		if errors.Is(err, store.ErrNotFound) && holder.In == a {
			again, listErr := a.List(ctx, format.OneDay(day))
			if listErr == nil && !slices.ContainsFunc(again.Files(), holder.Same) {
				return nil, errHolderGone
			}
		}
		if err != nil && !IsDamage(err) { // a damaged file accounts for nothing more
			return nil, err
		}
	}
	return c, nil
}
