package archive

import (
	"cmp"
	"context"
	"hash/maphash"
	"iter"
	"math"
	"slices"
	"strings"
	"sync"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/rule"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

// claims is a set of deletions that the archive must account for, in 17 bytes each.
type claims struct {
	decisions *rule.Day
	seeds     [2]maphash.Seed

	mu               sync.Mutex
	rows             []claim // sorted, once all are added
	states           []claimState
	origins          []origin
	originIndex      map[origin]uint32
	earliest, latest item.Time
	open             int // those that are not held
}

// claim is one copy of a deletion, known by 96 bits of a hash of its identity.
type claim struct {
	high   uint64
	low    uint32
	origin uint32
}

func compareClaims(a, b claim) int {
	return cmp.Or(cmp.Compare(a.high, b.high), cmp.Compare(a.low, b.low))
}

// origin is what many claims have in common.
type origin struct {
	copy     int
	excluded string // the row's excluded paths, a line each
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
	return &claims{
		decisions:   decisions,
		seeds:       [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		originIndex: map[origin]uint32{},
		earliest:    math.MaxInt64,
		latest:      item.NoTime,
	}
}

func (c *claims) claimOf(row *format.Row) claim {
	token := query.AppendRowToken(make([]byte, 0, 256), row)
	return claim{high: maphash.Bytes(c.seeds[0], token), low: uint32(maphash.Bytes(c.seeds[1], token))}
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
	added := c.claimOf(row)
	from := origin{
		copy:               index,
		excluded:           strings.Join(row.Excluded, "\n"),
		undoable:           verdict.Undoable,
		undoableAttributes: judge.UndoableAttributes(),
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var known bool
	if added.origin, known = c.originIndex[from]; !known {
		added.origin = uint32(len(c.origins))
		c.originIndex[from] = added.origin
		c.origins = append(c.origins, from)
	}
	c.rows = append(c.rows, added)
	c.earliest = min(c.earliest, row.Time())
	c.latest = max(c.latest, row.Time())
	return nil
}

func (c *claims) sort() {
	slices.SortFunc(c.rows, compareClaims)
	c.states = make([]claimState, len(c.rows))
	c.open = len(c.rows)
}

// of yields the positions of the claims for a row's deletion.
func (c *claims) of(row *format.Row) iter.Seq[int] {
	return func(yield func(int) bool) {
		wanted := c.claimOf(row)
		i, _ := slices.BinarySearchFunc(c.rows, wanted, compareClaims)
		for i < len(c.rows) && compareClaims(c.rows[i], wanted) == 0 && yield(i) {
			i++
		}
	}
}

// settle marks the claims that a file holds. It reads no items, and no file whose times rule them all out.
func (c *claims) settle(ctx context.Context, holder Copy) error {
	entry, listed := c.decisions.Record.File(holder.Name())
	claimed := ledger.File{Earliest: &c.earliest, Latest: &c.latest}
	if c.open == 0 || listed && !MayShareRows(holder.Day, entry, claimed) {
		return nil
	}
	options := ReadOptions{needsItems: never}
	return holder.In.Visit(ctx, holder.File, options, func(current *query.Candidate) error {
		for i := range c.of(current.Row) {
			if c.states[i] == held {
				continue
			}
			c.states[i] = lesser
			excluded := c.origins[c.rows[i].origin].excluded
			lacks := current.Row.Excluded
			if lacks == nil || c.decisions.HoldsFully(lacks, strings.Split(excluded, "\n")) {
				c.states[i] = held
				c.open--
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
	return from.undoable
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
			if lastRewritten < 0 || compareClaims(c.rows[lastRewritten], c.rows[i]) != 0 {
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
