package archive

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
)

// decoded is what has come of one row group.
type decoded struct {
	kept        []*format.Row
	first, last *format.Row   // copies, or nil if the group is empty or its order goes unchecked
	lent        *format.Batch // that kept is a part of, if it is only lent
	err         error
}

func (d decoded) release() {
	if d.lent != nil {
		d.lent.Release()
	}
}

// read hands the wanted rows to use, in order, a row group at a time. The rows
// are use's to keep.
func (f *openFile) read(ctx context.Context, use func([]*format.Row) error) error {
	return f.feed(ctx, &groupPipeline{file: f, use: use})
}

// lend is read for a use that keeps no row and no text, which saves most of the copying and the garbage.
func (f *openFile) lend(ctx context.Context, use func([]*format.Row) error) error {
	return f.feed(ctx, &groupPipeline{file: f, use: use, lends: true})
}

func (f *openFile) feed(ctx context.Context, p *groupPipeline) error {
	p.tests = make([]rowTest, 1+f.options.groupsAhead)
	defer f.dropTail()
	defer p.discard()
	projection := f.projection()
	for index := range f.content.Groups() {
		wanted, err := f.wants(index)
		if err != nil {
			return p.failAfterRest(f.wrapReadError(err))
		}
		if !wanted {
			continue
		}
		group, err := f.content.FetchColumns(index, projection)
		if err != nil {
			return p.failAfterRest(f.wrapReadError(err))
		}
		p.start(ctx, group)
		if err := p.handOver(f.options.groupsAhead); err != nil {
			return err
		}
	}
	if err := p.handOver(0); err != nil {
		return err
	}
	return f.wrapReadError(f.checkHash())
}

// projection returns the columns to fetch.
func (f *openFile) projection() format.Projection {
	switch o := f.options; {
	case o.only != nil:
		return o.only.With(o.sieve.Columns())
	case o.needsItems != nil && !o.needsItems(f.File):
		return format.WithoutItems
	}
	return format.Projection{}
}

// groupPipeline decodes a file's row groups side by side, and hands them over in order.
type groupPipeline struct {
	file    *openFile
	use     func([]*format.Row) error
	lends   bool
	tests   []rowTest // one for each group that can be in flight
	started int
	pending []chan decoded
	last    *format.Row
}

func (p *groupPipeline) start(ctx context.Context, group format.Group) {
	lane := p.started % len(p.tests)
	if keepIn := p.file.options.keepIn; keepIn != nil && lane == p.started {
		p.tests[lane] = keepIn(p.file.File)
	}
	p.started++
	result := make(chan decoded, 1)
	p.pending = append(p.pending, result)
	go func() { result <- p.decode(ctx, group, p.tests[lane]) }()
}

// handOver passes on the oldest groups, until no more than left are in flight.
func (p *groupPipeline) handOver(left int) error {
	for len(p.pending) > left {
		group := <-p.pending[0]
		p.pending = p.pending[1:]
		err := p.pass(group)
		group.release()
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *groupPipeline) pass(group decoded) error {
	if group.err != nil || group.first == nil {
		return group.err
	}
	if p.last != nil && format.Compare(p.last, group.first) >= 0 {
		return p.file.problem(errUnsorted)
	}
	p.last = group.last
	return p.use(group.kept)
}

// failAfterRest lets the groups before a fault be used.
func (p *groupPipeline) failAfterRest(fault error) error { return cmp.Or(p.handOver(0), fault) }

func (p *groupPipeline) discard() {
	for _, result := range p.pending {
		(<-result).release()
	}
}

// wants reports whether a row group has to be read.
func (f *openFile) wants(group int) (may bool, err error) {
	o := f.options
	if r := o.keyRange; r.from != nil || r.before != nil {
		least, greatest := f.content.KeyBounds(group)
		isBelow := bytes.Compare(greatest, r.from) < 0
		isAbove := r.before != nil && bytes.Compare(least, r.before) >= 0
		if greatest != nil && (isBelow || isAbove) {
			return false, nil
		}
	}
	if o.Keyless && f.content.Layout.Keys.Partition.Name == "" {
		return true, nil
	}
	may = true
	if o.DeletedBy != nil {
		may, err = f.content.MayPredate(group, *o.DeletedBy)
	}
	if may && o.Period != nil {
		may, err = f.content.MayOverlap(group, o.Period.From, o.Period.To)
	}
	if may && o.SortKeyPrefixes != nil {
		may, err = f.content.MayHavePrefix(group, "sk", o.SortKeyPrefixes)
	}
	// These come last, since each costs a request.
	if may && o.KeyPrefixes != nil {
		may, err = f.content.HasKeyPrefix(group, o.KeyPrefixes)
	}
	if may && o.Keys != nil {
		may, err = f.content.MayHold(group, o.Keys)
	}
	return may, err
}

// decode returns the rows of a group that keep picks.
func (p *groupPipeline) decode(ctx context.Context, group format.Group, keep rowTest) (result decoded) {
	f := p.file
	if err := f.archive.decoding.Acquire(ctx, 1); err != nil {
		return decoded{err: err}
	}
	defer f.archive.decoding.Release(1)
	keepsFew := f.options.sieve != nil
	begin := group.Give
	if p.lends || keepsFew {
		begin = group.Lend
	}
	batch, err := begin()
	if err == nil {
		result, err = f.load(batch)
	}
	if err != nil {
		batch.Release()
		return decoded{err: f.problem(cmp.Or(f.checkWhole(), err))}
	}
	result.kept, result.err = pick(ctx, result.kept, keep)
	if p.lends {
		result.lent = batch
		return result
	}
	// A few rows must not keep the whole group in memory.
	if count := len(batch.Rows); keepsFew || len(result.kept) < count-count/8 {
		result.kept = format.CloneRows(result.kept)
	}
	batch.Release()
	return result
}

// load returns the rows that pass the sieve. It decodes the columns that the sieve looks at, and the others
// only if a row passes or the file's order is yet to be checked.
func (f *openFile) load(batch *format.Batch) (decoded, error) {
	passed, err := cmp.Or(f.options.sieve, passAll).Sift(batch)
	if err != nil || len(batch.Rows) == 0 || passed == nil && f.listed {
		return decoded{}, err
	}
	if only := f.options.only; only != nil {
		return decoded{kept: passed}, batch.Load(*only)
	}
	rows := batch.Rows
	if err := cmp.Or(f.checkWhole(), batch.Load(format.Projection{})); err != nil {
		return decoded{}, err
	}
	return decoded{kept: passed, first: rows[0].Clone(), last: rows[len(rows)-1].Clone()}, f.checkOrder(rows)
}

var passAll = new(query.Selector).Sieve()

// checkOrder confirms what every merge relies on.
func (f File) checkOrder(rows []format.Row) error {
	for i := range rows {
		row := &rows[i]
		if i > 0 && format.Compare(&rows[i-1], row) >= 0 {
			return errUnsorted
		}
		if row.Day() != f.Day {
			return fmt.Errorf("%w: move it to %s", ErrWrongDay, row.Day().Folder(format.DataPrefix))
		}
	}
	return nil
}

// pick moves the rows to keep to the front, and returns them.
func pick(ctx context.Context, rows []*format.Row, keep rowTest) ([]*format.Row, error) {
	if keep == nil {
		return rows, nil
	}
	kept := rows[:0]
	var candidate query.Candidate
	for _, row := range rows {
		wanted, err := keep(ctx, candidate.Stored(row))
		if err != nil {
			return nil, err
		}
		if wanted {
			kept = append(kept, row)
		}
	}
	return kept, nil
}
