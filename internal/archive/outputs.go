package archive

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

const writeBufferBytes = 256 << 10

// outputs writes merged rows to as few files as their size and layouts allow.
type outputs struct {
	archive *Archive
	name    format.DataName // less the hash
	// inPlaceOf, if set, is the version that they are kept for. They are then no current files.
	inPlaceOf *store.Object
	open      map[*format.Layout]*output // mostly just one
	closed    []*output
	stored    []File
	entries   []ledger.File // of the stored files
}

// output is a file on its way. It goes to the disk first, since its name is a
// hash of all of it.
type output struct {
	temp     *store.TempFile
	buffered *bufio.Writer
	writer   *format.Writer
	rows     int64
	hash     string
}

func newOutputs(a *Archive, name format.DataName) *outputs {
	return &outputs{archive: a, name: name, open: map[*format.Layout]*output{}}
}

func (o *outputs) add(ctx context.Context, row *format.Row) (err error) {
	file := o.open[row.Layout]
	if file == nil {
		file, err = o.start(ctx, row.Layout)
		if err != nil {
			return err
		}
	}
	if err := file.writer.Add(row); err != nil {
		return err
	}
	file.rows++
	if full, err := file.writer.HasReached(o.archive.Limits.TargetBytes); err != nil || !full {
		return err
	}
	if err := o.close(row.Layout); err != nil {
		return err
	}
	return o.putAll(ctx)
}

// oldest returns the least row that a writer still holds, or else the row that was added last.
func (o *outputs) oldest(last *format.Row) *format.Row {
	oldest := last
	for _, file := range o.open {
		if held := file.writer.Oldest(); held != nil && format.Compare(held, oldest) < 0 {
			oldest = held
		}
	}
	return oldest
}

func (o *outputs) start(ctx context.Context, layout *format.Layout) (*output, error) {
	temp, err := store.NewTempFile()
	if err != nil {
		return nil, err
	}
	file := &output{temp: temp, buffered: bufio.NewWriterSize(temp, writeBufferBytes)}
	o.open[layout] = file
	declared, err := o.archive.declare(ctx, layout.Columns)
	if err != nil {
		return nil, err
	}
	file.writer, err = format.NewFormat2Writer(file.buffered, layout, declared)
	return file, err
}

func (o *outputs) close(layout *format.Layout) (err error) {
	file := o.open[layout]
	delete(o.open, layout)
	o.closed = append(o.closed, file)
	file.hash, err = file.writer.Close()
	if err != nil {
		return err
	}
	file.writer = nil // it holds megabytes of buffers
	return file.buffered.Flush()
}

func (o *outputs) closeAll() error {
	for layout := range o.open {
		if err := o.close(layout); err != nil {
			return err
		}
	}
	return nil
}

// pendingBytes is the size of the files that wait for putAll.
func (o *outputs) pendingBytes() (bytes int64) {
	for _, file := range o.closed {
		bytes += file.temp.Size()
	}
	return bytes
}

// putAll stores the closed files, and reads each back.
func (o *outputs) putAll(ctx context.Context) error {
	for _, file := range o.closed {
		stored := o.nameFor(file)
		entry, err := o.put(ctx, stored, file.temp)
		if err != nil {
			return err
		}
		if entry.Rows != file.rows {
			cause := fmt.Errorf("%d rows were written to it, and %d read back", file.rows, entry.Rows)
			return &store.Problem{URL: o.archive.store.URL(stored.Key()), Cause: cause}
		}
		o.stored = append(o.stored, stored)
		o.entries = append(o.entries, entry)
	}
	o.closed = nil
	return nil
}

// put stores a file, and reads it back. Storing waits for the disk or the network, so the rows are decoded meanwhile
// from the temporary file. The hash in the name shows that the store then holds the very bytes that were decoded.
func (o *outputs) put(ctx context.Context, file File, content *store.TempFile) (entry ledger.File, _ error) {
	defer content.Remove()
	in := o.archive
	if o.inPlaceOf != nil {
		in = in.Versions()
	}
	local := *in
	local.store = unsentFile{Store: in.store, content: content}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var decoding sync.WaitGroup
	var decodeErr error
	decoding.Go(func() { entry, decodeErr = local.describe(ctx, file) })
	stored, err := o.store(ctx, file, content)
	if err == nil {
		err = in.copyChecked(ctx, io.Discard, stored)
	}
	if err != nil {
		cancel()
	}
	decoding.Wait()
	return entry, cmp.Or(err, decodeErr)
}

func (o *outputs) store(ctx context.Context, file File, content *store.TempFile) (_ File, err error) {
	to := o.archive.store
	if o.inPlaceOf == nil {
		return file, to.Create(ctx, file.Key(), content)
	}
	file.Object, err = store.VersionsOf(to).Keep(ctx, file.Key(), content, *o.inPlaceOf)
	return file, err
}

// unsentFile serves the reads of a file that is still on its way to the store.
type unsentFile struct {
	store.Store
	content *store.TempFile
}

func (f unsentFile) ReadAt(_ context.Context, _ string, p []byte, offset int64) error {
	_, err := f.content.ReadAt(p, offset)
	return err
}

// nameFor names a file by its hash. If the same content has been written and
// retired before, a later generation keeps it apart from what is being deleted.
func (o *outputs) nameFor(file *output) File {
	name := o.name
	name.Hash = file.hash
	for record := o.archive.Ledger().Cached(name.Day); record.NameUsed(name.Key()); {
		name.Generation++
	}
	return File{Object: store.Object{Key: name.Key(), Size: file.temp.Size()}, DataName: name}
}

// discard removes the temporary files.
func (o *outputs) discard() {
	for _, file := range o.open {
		file.temp.Remove()
	}
	for _, file := range o.closed {
		file.temp.Remove()
	}
}

// FitOneFile reports whether rows of two layouts can share a file and keep their values.
func FitOneFile(a, b *format.Layout) bool {
	return a.Keys == b.Keys && a.Columns.Agree(b.Columns)
}

// outputLayouts maps the layout of each input to that of the files that its
// rows go to. Inputs share one wherever they can.
func (r *Replacement) outputLayouts(inputs []*format.Layout) map[*format.Layout]*format.Layout {
	byInput := map[*format.Layout]*format.Layout{}
	var layouts []*format.Layout
	for _, input := range inputs {
		if byInput[input] != nil {
			continue
		}
		wanted := &format.Layout{Keys: input.Keys, Columns: r.columnsFor(input.Columns)}
		i := slices.IndexFunc(layouts, func(layout *format.Layout) bool { return FitOneFile(layout, wanted) })
		if i < 0 {
			i = len(layouts)
			layouts = append(layouts, wanted)
		}
		layouts[i].Columns = layouts[i].Columns.Union(wanted.Columns)
		byInput[input] = layouts[i]
	}
	return byInput
}

// columnsFor returns the typed columns for rows that are stored with the given
// ones. Except in a rewrite, a stored column keeps its definition.
func (r *Replacement) columnsFor(stored format.Columns) format.Columns {
	if r.OnlyColumns {
		return r.Columns
	}
	columns := slices.Clone(r.Columns).Union(stored)
	for _, column := range stored {
		columns[columns.Index(column.Name)] = column
	}
	return columns
}

// layoutCache makes equal layouts one, so that ten thousand files do not keep
// ten thousand copies in memory.
type layoutCache struct {
	mu   sync.Mutex
	last *format.Layout
}

func (c *layoutCache) share(_ File, file *format.File) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.last == nil || !c.last.Equal(file.Layout) {
		c.last = file.Layout
	}
	file.Layout = c.last
	return nil
}

// MarshalJSON implements json.Marshaler. The name follows from the key.
func (f File) MarshalJSON() ([]byte, error) { return json.Marshal(f.Object) }

// UnmarshalJSON implements json.Unmarshaler.
func (f *File) UnmarshalJSON(content []byte) error {
	var stored store.Object
	if err := json.Unmarshal(content, &stored); err != nil {
		return err
	}
	key, _ := store.SplitVersionKey(stored.Key)
	name, isData := format.ParseDataKey(key)
	if !isData {
		return fmt.Errorf("%q is not the key of a data file", stored.Key)
	}
	*f = File{Object: stored, DataName: name}
	return nil
}

// storedProblem keeps of a Problem's cause its text, and what IsDamage says of it.
type storedProblem struct {
	URL    string `json:"object"`
	Cause  string `json:"problem"`
	Damage bool   `json:"damage"`
}

// MarshalJSON implements json.Marshaler.
func (p Problems) MarshalJSON() ([]byte, error) {
	stored := make(map[string]storedProblem, len(p))
	for key, problem := range p {
		stored[key] = storedProblem{URL: problem.URL, Cause: problem.Cause.Error(), Damage: IsDamage(problem)}
	}
	return json.Marshal(stored, jsontext.AllowInvalidUTF8(true)) // a cause can quote a damaged file
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *Problems) UnmarshalJSON(content []byte) error {
	var stored map[string]storedProblem
	if err := json.Unmarshal(content, &stored); err != nil {
		return err
	}
	*p = Problems{}
	for key, problem := range stored {
		cause := errors.New(problem.Cause)
		if !problem.Damage {
			cause = notDamageError{cause}
		}
		(*p)[key] = &store.Problem{URL: problem.URL, Cause: cause}
	}
	return nil
}

// notDamageError is the cause of a problem that a good copy of the file would not end.
type notDamageError struct{ error }

func (notDamageError) Is(target error) bool { return target == store.ErrUnreadable }
