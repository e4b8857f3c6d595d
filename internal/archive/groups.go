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
	first, last *format.Row // copies, or nil if the group is empty or its order goes unchecked
	err         error
	lender      *format.Batch // of kept, or nil if the rows are not lent
}

func (d *decoded) release() {
	if d.lender != nil {
		d.lender.Release()
	}
}

// A groupDecoder returns the rows of a group that keep picks.
type groupDecoder func(ctx context.Context, group format.Group, keep rowTest) decoded

// read hands the wanted rows to use, in order, a row group at a time. The rows
// are use's to keep.
func (f *openFile) read(ctx context.Context, use func([]*format.Row) error) error {
	return f.readWith(ctx, f.decodeToKeep, use)
}

// lend is read for a use that keeps nothing of the rows, which spares their allocation.
func (f *openFile) lend(ctx context.Context, use func([]*format.Row) error) error {
	return f.readWith(ctx, f.decodeToLend, use)
}

func (f *openFile) readWith(ctx context.Context, decode groupDecoder, use func([]*format.Row) error) error {
	if f.options.sieve != nil {
		decode = f.sift
	}
	p := &groupPipeline{file: f, decode: decode, use: use, tests: make([]rowTest, 1+f.options.groupsAhead)}
	defer p.discard()
	defer f.source.DropTail()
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
	decode  groupDecoder
	use     func([]*format.Row) error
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
	go func() {
		decoding := p.file.archive.decoding
		if err := decoding.Acquire(ctx, 1); err != nil {
			result <- decoded{err: err}
			return
		}
		defer decoding.Release(1)
		result <- p.decode(ctx, group, p.tests[lane])
	}()
}

// handOver passes on the oldest groups, until no more than left are in flight.
func (p *groupPipeline) handOver(left int) error {
	for len(p.pending) > left {
		group := <-p.pending[0]
		p.pending = p.pending[1:]
		err := p.pass(&group)
		group.release()
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *groupPipeline) pass(group *decoded) error {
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
		<-result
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

func (f *openFile) decodeToKeep(ctx context.Context, group format.Group, keep rowTest) decoded {
	rows, err := group.Decode()
	if err != nil {
		return decoded{err: f.problem(err)}
	}
	result := f.picked(ctx, rows, keep)
	if len(result.kept) < len(rows)-len(rows)/8 { // a few rows must not keep the whole group in memory
		result.kept = format.CloneRows(result.kept)
	}
	return result
}

func (f *openFile) decodeToLend(ctx context.Context, group format.Group, keep rowTest) decoded {
	batch, err := group.Lend()
	if err == nil {
		err = batch.Load(format.Projection{})
	}
	if err != nil {
		return decoded{err: f.problem(err), lender: batch}
	}
	result := f.picked(ctx, batch.Rows, keep)
	result.lender = batch
	return result
}

// picked is the result for a group that has been decoded whole.
func (f *openFile) picked(ctx context.Context, rows []format.Row, keep rowTest) decoded {
	result := f.checked(rows)
	if result.err != nil {
		return result
	}
	all := make([]*format.Row, len(rows))
	for i := range rows {
		all[i] = &rows[i]
	}
	result.kept, result.err = pick(ctx, all, keep)
	return result
}

// sift is the groupDecoder for a read that keeps few rows or none. It decodes the columns that the sieve looks at,
// and the others only if a row passes.
func (f *openFile) sift(ctx context.Context, group format.Group, keep rowTest) (result decoded) {
	o := f.options
	batch, err := group.Lend()
	defer batch.Release()
	var passed []*format.Row
	if err == nil {
		passed, err = o.sieve.Sift(batch)
	}
	switch {
	case err != nil:
	case passed == nil && o.listed != nil && o.listed(f.File):
		return decoded{}
	case o.only != nil:
		err = batch.Load(*o.only)
	default:
		err = batch.Load(format.Projection{})
	}
	if err != nil {
		return decoded{err: f.problem(err)}
	}
	if o.only == nil {
		result = f.checked(batch.Rows)
	}
	if result.err == nil {
		passed, result.err = pick(ctx, passed, keep)
		result.kept = format.CloneRows(passed)
	}
	return result
}

// checked begins the result for a group, if its rows are in order.
func (f *openFile) checked(rows []format.Row) decoded {
	if err := f.checkOrder(rows); err != nil {
		return decoded{err: f.problem(err)}
	}
	if len(rows) == 0 {
		return decoded{}
	}
	return decoded{first: rows[0].Clone(), last: rows[len(rows)-1].Clone()}
}

// checkOrder confirms what every merge relies on.
func (f *openFile) checkOrder(rows []format.Row) error {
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
