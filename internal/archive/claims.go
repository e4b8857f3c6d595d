package archive

import (
	"context"
	"slices"
	"strings"
	"sync"

	"ttlarchive/internal/archive/rule"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
)

// claims is a set of deletions that the archive must account for.
type claims struct {
	decisions *rule.Day
	identities
	states []claimState // once all are added
	// holders has, for each lesser claim, the index of an origin that says what the current row lacks.
	holders []uint32
	open    int // those that are not held

	originsMu   sync.Mutex
	origins     []origin
	originIndex map[origin]uint32
}

// origin is what many claims have in common.
type origin struct {
	copy     int
	excluded string // the row's excluded paths, a line each
	redacted string // likewise, those that no copy of it may have
	outdated bool
	// undoable is why the row may be absent, and undoableAttributes why a current one may lack some.
	undoable, undoableAttributes rule.Decision
}

type claimState uint8

const (
	absent claimState = iota
	lesser            // a current file holds the row without an attribute
	held
)

func newClaims(decisions *rule.Day) *claims {
	return &claims{decisions: decisions, identities: newIdentities(), originIndex: map[origin]uint32{}}
}

// addFile adds the rows of a copy, and counts them in gap.
func (c *claims) addFile(ctx context.Context, in *Archive, index int, gap *Gap, erasures *Erasures) error {
	judge := c.decisions.For(deletedSource(gap.File, erasures))
	return in.Visit(ctx, gap.File, ReadOptions{Thorough: true}, func(row *query.Candidate) error {
		gap.Rows++
		return c.add(ctx, judge, index, row)
	})
}

// add adds a row, unless the rule drops it.
func (c *claims) add(ctx context.Context, judge *rule.Rule, index int, candidate *query.Candidate) error {
	verdict, err := judge.Judge(ctx, candidate)
	if err != nil || verdict.Drop != rule.None {
		return err
	}
	row := candidate.Row
	from := origin{
		copy:               index,
		excluded:           strings.Join(row.Excluded, "\n"),
		outdated:           c.decisions.IsOutdated(row),
		undoable:           verdict.Undoable,
		undoableAttributes: judge.UndoableAttributes(),
	}
	for _, path := range verdict.Redact {
		from.redacted += "\n" + path.String()
	}
	c.identities.add(row, c.indexOf(from))
	return nil
}

func (c *claims) indexOf(from origin) uint32 {
	c.originsMu.Lock()
	defer c.originsMu.Unlock()
	index, known := c.originIndex[from]
	if !known {
		index = uint32(len(c.origins))
		c.originIndex[from] = index
		c.origins = append(c.origins, from)
	}
	return index
}

func (c *claims) sort() {
	c.identities.sort()
	c.states = make([]claimState, len(c.rows))
	c.holders = make([]uint32, len(c.rows))
	c.open = len(c.rows)
}

// settle marks the claims that a file holds. It reads no items, and no file whose times rule them all out.
func (c *claims) settle(ctx context.Context, holder Copy) error {
	entry, listed := c.decisions.Record.File(holder.Name())
	if c.open == 0 || listed && !c.mayBeIn(holder.Day, entry) {
		return nil
	}
	options := ReadOptions{needsItems: never}
	return holder.In.Visit(ctx, holder.File, options, func(current *query.Candidate) error {
		for i := range c.of(current.Row) {
			if c.states[i] == held {
				continue
			}
			c.states[i] = lesser
			from := c.origins[c.rows[i].origin]
			lacks := current.Row.Excluded
			excused := from.excluded + from.redacted
			if lacks == nil || from.outdated || c.decisions.HoldsFully(lacks, strings.Split(excused, "\n")) {
				c.states[i] = held
				c.open--
			} else {
				c.holders[i] = c.indexOf(origin{excluded: strings.Join(lacks, "\n")})
			}
		}
		return nil
	})
}

// undoable is the decision that explains a claim which is not held, if one does.
func (c *claims) undoable(i int) rule.Decision {
	from := c.origins[c.rows[i].origin]
	if c.states[i] == lesser {
		return from.undoableAttributes
	}
	// Undoing retention brings a row back as it last was, and so does not undo an earlier rewrite.
	if from.undoable == rule.Retention && from.undoableAttributes == rule.Rewrite &&
		c.lastCopy(i).excluded != from.excluded {
		return rule.Rewrite
	}
	return from.undoable
}

// lastCopy returns the origin of the last copy that claims the same deletion. Copies come oldest first.
func (c *claims) lastCopy(i int) origin {
	last := c.origins[c.rows[i].origin]
	first, _ := slices.BinarySearchFunc(c.rows, c.rows[i], compareIdentities)
	for _, other := range c.rows[first:] {
		if compareIdentities(other, c.rows[i]) != 0 {
			break
		}
		if from := c.origins[other.origin]; from.copy > last.copy {
			last = from
		}
	}
	return last
}

// count fills in each copy's gap, and returns how many deletions undoing a rewrite would mend.
func (c *claims) count(gaps []Gap) (rewritten int64) {
	lastRewritten := -1
	for i, state := range c.states {
		if state == held {
			continue
		}
		gap := &gaps[c.origins[c.rows[i].origin].copy]
		gap.Lesser = gap.Lesser || state == lesser
		switch c.undoable(i) {
		case rule.Retention:
			gap.Expired++
		case rule.Rewrite:
			gap.Rewritten++
			if lastRewritten < 0 || compareIdentities(c.rows[lastRewritten], c.rows[i]) != 0 {
				rewritten++
			}
			lastRewritten = i
		default:
			gap.Lost++
		}
	}
	return rewritten
}

// isWanted reports whether a repair brings back this copy of a deletion.
func (c *claims) isWanted(row *format.Row, undoRewrites bool) bool {
	excluded := strings.Join(row.Excluded, "\n")
	for i := range c.of(row) {
		isThisCopy := c.origins[c.rows[i].origin].excluded == excluded
		if isThisCopy && c.states[i] != held && (undoRewrites || c.undoable(i) != rule.Rewrite) {
			return true
		}
	}
	return false
}

// spareCurrent narrows what a returning copy goes without to what the current row lacks too.
// Otherwise their merge would take from that row an attribute that only a setting excludes.
func (c *claims) spareCurrent(row *format.Row, verdict *rule.Verdict) {
	for i := range c.of(row) {
		if c.states[i] == lesser {
			verdict.Without = rule.AlsoLacking(verdict.Without, strings.Split(c.origins[c.holders[i]].excluded, "\n"))
			return
		}
	}
}
