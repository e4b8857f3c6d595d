package archive

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"sync"
	"time"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
)

const (
	// A file up to wholeBytes costs one request, and has its hash checked. In
	// larger ones, each page has a checksum.
	wholeBytes = 8 << 20
	// A lookup by key reads only files up to wholeLookupBytes whole.
	wholeLookupBytes = 256 << 10
	// tailBytes holds the footer of most files.
	tailBytes = 64 << 10
	// groupsAhead is ReadOptions.groupsAhead for a reader that wants a whole file soon.
	groupsAhead = 2
)

var (
	errHash     = errors.New("its content does not match the hash in its name, so it is damaged or was edited")
	errUnlisted = errors.New("it is not the file that the ledger describes")
	errUnsorted = errors.New("its rows are not sorted and unique")
	// ErrWrongDay is the cause of a Problem whose file lies in another day's folder.
	ErrWrongDay = errors.New("it holds a row of another day")
)

// ReadOptions says how much of a file to read. The zero value reads every row.
type ReadOptions struct {
	// Bounds let row groups be skipped. Rows outside them may still be read.
	query.Bounds
	// Keyless reads a file whose rows have no keys, whatever the Bounds.
	Keyless bool
	// DeletedBy, if set, skips row groups whose rows are all dated, and all later.
	DeletedBy *item.Time
	// Thorough checks the hash of a large file too, once all its rows are read.
	Thorough bool
	// OnOpen, if set, is shown each file before its rows. Its error is the file's fault.
	OnOpen func(File, *format.File) error

	// keyRange lets row groups be skipped, like Bounds.
	keyRange keyRange
	// firstColumns means that the caller fetches only the first columns of each row group.
	firstColumns bool
	// only, if set, is the columns that the test from keepIn looks at, beside the sieve's. No row is handed on,
	// and their order goes unchecked, so the ledger must list the file.
	only *format.Projection
	// sieve, if set, says that few rows are kept, and rules most of the others out before the test from keepIn.
	sieve *query.Sieve
	// entryOf, if set, returns what the ledger says of a file. It lists only files that have been checked whole.
	entryOf func(File) (ledger.File, bool)
	// needsItems reports whether a file's items must be read. If it is nil, they must.
	needsItems func(File) bool
	// groupsAhead is how many row groups are decoded beside the one that is due.
	groupsAhead int
	// keepIn returns the test that picks a file's rows. If either is nil, all are picked.
	keepIn func(File) rowTest
}

func never(File) bool { return false }

// A rowTest reports whether to keep a row. It sees rows of one file, one at a time.
type rowTest func(context.Context, *query.Candidate) (bool, error)

// partial reports whether most of a large file goes unread.
func (o *ReadOptions) partial() bool {
	return o.Keys != nil || o.firstColumns
}

// Visit shows see each row of a file that the options select. A row is valid only during that call.
// It returns a *store.Problem if the file is damaged or unreadable.
func (a *Archive) Visit(ctx context.Context, file File, o ReadOptions, see func(*query.Candidate) error) error {
	o.keepIn = func(File) rowTest {
		return func(_ context.Context, c *query.Candidate) (bool, error) { return false, see(c) }
	}
	return a.withFile(ctx, file, &o, func(f *openFile) error {
		return f.lend(ctx, func([]*format.Row) error { return nil })
	})
}

// eachStoredRow is Visit for every row, with the row groups decoded side by side. Each row is only lent.
func (a *Archive) eachStoredRow(ctx context.Context, file File, o *ReadOptions, see func(*format.Row)) error {
	return a.withFile(ctx, file, o, func(f *openFile) error {
		return f.lend(ctx, func(rows []*format.Row) error {
			for _, row := range rows {
				see(row)
			}
			return nil
		})
	})
}

// withFile opens a file as soon as there is memory for it, and hands it to use.
func (a *Archive) withFile(ctx context.Context, file File, o *ReadOptions, use func(*openFile) error) error {
	weight := int64(fetchedBytes / requestsInFlight)
	if o.Keys == nil { // most lookups end at the footer or the bloom filter
		weight = max(weight, min(file.Size, wholeBytes))
	}
	if err := a.fetching.Acquire(ctx, weight); err != nil {
		return err
	}
	defer a.fetching.Release(weight)
	f := &openFile{File: file, options: o, archive: a, source: store.NewReader(ctx, a.store, file.Object)}
	started := time.Now()
	if err := f.open(); err != nil {
		return f.wrapReadError(err)
	}
	f.openTime = time.Since(started)
	return use(f)
}

// openFile is a data file whose footer has been read.
type openFile struct {
	File
	content  *format.File
	options  *ReadOptions
	archive  *Archive
	source   *store.Reader
	hashed   hashingReader
	whole    bool // all of it has been fetched
	openTime time.Duration
	// listed means that the file is as the ledger describes it.
	listed bool
	// checkWhole checks the hash of a file that was read in one piece.
	checkWhole func() error
}

func (f *openFile) open() error {
	f.hashed.source = f.source
	selective := f.options.partial() || f.options.KeyPrefixes != nil
	f.whole = f.Size <= wholeLookupBytes || !selective && f.Size <= wholeBytes
	tailSize := int64(tailBytes)
	if f.whole {
		tailSize = f.Size
	}
	tail, err := f.source.KeepTail(tailSize)
	if err != nil {
		return err
	}
	f.checkWhole = sync.OnceValue(func() error {
		if f.whole && format.HashOf(tail) != f.Hash {
			return errHash
		}
		return nil
	})
	content, err := format.Open(&f.hashed, f.Size)
	if err != nil {
		return cmp.Or(f.checkWhole(), err)
	}
	f.content = content
	if f.whole {
		content.UseContent(tail)
	}
	f.listed = f.matchesLedger()
	if !f.listed && f.options.only != nil {
		return errUnlisted
	}
	// Each page has a checksum, and the ledger confirms the footer but for its bounds. So a sieve needs
	// the hash only once a row is to be handed on.
	if !f.listed || f.options.sieve == nil || !f.options.Unbounded() {
		if err := f.checkWhole(); err != nil {
			return err
		}
	}
	if f.options.Thorough && !f.whole {
		f.hashed.hash = sha256.New()
	}
	if f.options.OnOpen == nil {
		return nil
	}
	return f.options.OnOpen(f.File, content)
}

// dropTail lets the memory that open has filled be used again.
func (f *openFile) dropTail() {
	f.content.UseContent(nil)
	f.source.DropTail()
}

func (f *openFile) matchesLedger() bool {
	if f.options.entryOf == nil {
		return false
	}
	entry, listed := f.options.entryOf(f.File)
	return listed && entry.Rows == f.content.Rows() && entry.Format == f.content.Version()
}

// checkHash reads what is left of the file, if its hash is being taken.
func (f *openFile) checkHash() error {
	if f.hashed.hash == nil {
		return nil
	}
	if err := f.hashed.skipTo(f.Size); err != nil {
		return err
	}
	sum := f.hashed.hash.Sum(nil)
	f.hashed.hash = nil
	if format.ShortHash(sum) != f.Hash {
		return errHash
	}
	return nil
}

// wrapReadError returns a *store.Problem if the file is at fault, and the store's
// own error if the store is.
func (f *openFile) wrapReadError(err error) error {
	if err == nil {
		return nil
	}
	failed := f.source.Err()
	if failed == nil {
		return f.problem(err)
	}
	if problem := store.Unreadable(f.archive.store.URL(f.Key()), failed); problem != nil {
		return problem
	}
	return failed
}

func (f *openFile) problem(cause error) *store.Problem {
	return &store.Problem{URL: f.archive.store.URL(f.Key()), Cause: cause}
}

// hashingReader takes a file's hash from the reads that pass through it in
// order, and reads for itself only what they leave out.
type hashingReader struct {
	source io.ReaderAt
	hash   hash.Hash // nil while no hash is being taken
	end    int64     // of what has been hashed
}

func (h *hashingReader) ReadAt(p []byte, offset int64) (int, error) {
	n, err := h.source.ReadAt(p, offset)
	if h.hash != nil && err == nil && offset >= h.end {
		err = h.skipTo(offset)
		h.hash.Write(p)
		h.end += int64(n)
	}
	return n, err
}

func (h *hashingReader) skipTo(offset int64) error {
	gap := offset - h.end
	n, err := io.CopyBuffer(h.hash, io.NewSectionReader(h.source, h.end, gap), make([]byte, min(gap+1, 1<<20)))
	h.end += n
	return err
}
