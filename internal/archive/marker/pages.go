package marker

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"sort"
	"sync"

	"ttlarchive/internal/store"
)

// pageRecords is how many records of a list may be in memory.
const pageRecords = 256

// record is a Hash, followed by a number that says where it is from.
type record [len(Hash{}) + 4]byte

const pageBytes = pageRecords * len(record{})

func newRecord(hash Hash, source int) (r record) {
	copy(r[:], hash[:])
	binary.BigEndian.PutUint32(r[len(hash):], uint32(source))
	return r
}

func (r record) hash() Hash { return Hash(r[:]) }

func (r record) source() int { return int(binary.BigEndian.Uint32(r[len(Hash{}):])) }

func compareRecords(a, b record) int {
	if order := compareHashes(a.hash(), b.hash()); order != 0 {
		return order
	}
	return a.source() - b.source()
}

// pageFile is a temporary file that lists share. It is created for the first
// page. The zero value is ready, and may be used concurrently.
type pageFile struct {
	mu   sync.Mutex
	file *store.TempFile
}

func (f *pageFile) add(page []record) (offset int64, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.file == nil {
		f.file, err = store.NewTempFile()
		if err != nil {
			return 0, tempError(err)
		}
		// Sets hand their lists on to each other, so no one of them can remove it.
		runtime.AddCleanup(f, (*store.TempFile).Remove, f.file)
	}
	offset = f.file.Size()
	_, err = f.file.Write(encodePage(page))
	return offset, tempError(err)
}

func (f *pageFile) overwrite(offset int64, page []record) error {
	_, err := f.file.WriteAt(encodePage(page), offset)
	runtime.KeepAlive(f)
	return tempError(err)
}

var pageBuffers = sync.Pool{New: func() any { return new([pageBytes]byte) }}

// read appends a page to records.
func (f *pageFile) read(records []record, offset int64) ([]record, error) {
	content, _ := pageBuffers.Get().(*[pageBytes]byte)
	defer pageBuffers.Put(content)
	_, err := f.file.ReadAt(content[:], offset)
	runtime.KeepAlive(f)
	for at := 0; at < pageBytes; at += len(record{}) {
		records = append(records, record(content[at:]))
	}
	return records, tempError(err)
}

// remove frees the file's space early. No list of it may be used again.
func (f *pageFile) remove() {
	if f.file != nil {
		f.file.Remove()
	}
}

func encodePage(page []record) []byte {
	content := make([]byte, 0, pageBytes)
	for i := range page {
		content = append(content, page[i][:]...)
	}
	return content
}

func tempError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("keep tombstones in a temporary file: %w: free some space there, or set TMPDIR", err)
}

// pagedList is a list of records whose full pages are on the disk.
type pagedList struct {
	file  *pageFile
	pages []page
	tail  []record
}

type page struct {
	offset int64
	last   Hash // once the list is sorted
}

func (l *pagedList) add(r record) error {
	l.tail = append(l.tail, r)
	if len(l.tail) < pageRecords {
		return nil
	}
	offset, err := l.file.add(l.tail)
	l.pages = append(l.pages, page{offset: offset})
	l.tail = l.tail[:0]
	return err
}

// sorted returns the records of the pages from..to-1 in order. The tail counts as the last page.
func (l *pagedList) sorted(from, to int) (records []record, err error) {
	pages := l.pages[from:min(to, len(l.pages))]
	records = make([]record, 0, len(pages)*pageRecords+len(l.tail))
	for _, p := range pages {
		records, err = l.file.read(records, p.offset)
		if err != nil {
			return nil, err
		}
	}
	if to > len(l.pages) {
		records = append(records, l.tail...)
	}
	slices.SortFunc(records, compareRecords)
	return records, nil
}

// sort prepares the list for find. It holds the whole list in memory meanwhile.
func (l *pagedList) sort() error {
	records, err := l.sorted(0, len(l.pages)+1)
	if err != nil {
		return err
	}
	for i := range l.pages {
		l.pages[i].last = records[pageRecords-1].hash()
		if err := l.file.overwrite(l.pages[i].offset, records[:pageRecords]); err != nil {
			return err
		}
		records = records[pageRecords:]
	}
	copy(l.tail, records)
	return nil
}

// find returns the sources of a hash in a sorted list, the lowest first. It mostly reads one page.
func (l *pagedList) find(hash Hash) (sources []int, err error) {
	var space [pageRecords]record
	first := sort.Search(len(l.pages), func(i int) bool { return compareHashes(l.pages[i].last, hash) >= 0 })
	for page := first; page <= len(l.pages); page++ {
		records := l.tail
		if page < len(l.pages) {
			records, err = l.file.read(space[:0], l.pages[page].offset)
			if err != nil {
				return nil, err
			}
		}
		at := sort.Search(len(records), func(i int) bool { return compareHashes(records[i].hash(), hash) >= 0 })
		for _, r := range records[at:] {
			if r.hash() != hash {
				return sources, nil
			}
			sources = append(sources, r.source())
		}
	}
	return sources, nil
}
