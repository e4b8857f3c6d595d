package keyindex

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// A segment is a header, and then its buckets. The header is a shape, the id of each file, and a bucket
// for each value of a fingerprint's first bits, all in little-endian order. The bytes of a bucket are
// the gaps between its sorted entries, each as fingerprint × files + file, in the Rice code.
//
// The name has a hash of the archive's salt and the header, and the header has one of each
// bucket. So whatever is read is bound to this archive, and to the files that it speaks of.

const (
	// segmentName has the version of the layout, the size of the header, and its hash.
	segmentName = Prefix + "v1-%d-%s"
	// bucketEntries is the most that a bucket has on average.
	bucketEntries = 4096
	// A segment of up to wholeBytes is read at once, and stays in memory.
	wholeBytes = 256 << 10
	// maxGapBytes between two wanted buckets are read too, in a request of up to maxReadBytes.
	maxGapBytes  = 256 << 10
	maxReadBytes = 2 << 20
	// readsInFlight bounds the requests of one lookup in one segment.
	readsInFlight = 4
)

var errDamaged = errors.New("this part of the key index is damaged, or another archive's")

// isUseless tells a segment that will not be of use from a store that may work again.
func isUseless(err error) bool {
	return errors.Is(err, errDamaged) || errors.Is(err, store.ErrUnreadable) || errors.Is(err, store.ErrNotFound)
}

type shape struct {
	Files, Entries      uint32
	BucketBits, LowBits uint8
}

type bucket struct {
	End      uint32 // from the end of the header
	Checksum [8]byte
}

func checksumOf(content []byte) [8]byte {
	sum := sha256.Sum256(content)
	return [8]byte(sum[:])
}

// An entry says that a file may hold a key. The fingerprint is its high half, and the file's number the low one.
type entry uint64

func entryOf(fingerprint, file uint32) entry { return entry(fingerprint)<<32 | entry(file) }
func (e entry) fingerprint() uint32          { return uint32(e >> 32) }
func (e entry) file() uint32                 { return uint32(e) }

func (s shape) bucketOf(fingerprint uint32) int { return int(fingerprint >> (32 - s.BucketBits)) }

// firstOf returns the least fingerprint of a bucket.
func (s shape) firstOf(bucket int) uint64 { return uint64(bucket) << (32 - s.BucketBits) }

type segment struct {
	shape
	store       store.Store
	object      store.Object
	headerBytes int64
	files       []FileID
	numbers     map[FileID]uint32
	buckets     []bucket
	body        []byte // of a small segment
}

func (x *Index) nameOf(header []byte) string {
	return fmt.Sprintf(segmentName, len(header), format.HashOf(slices.Concat(x.secret[:], header)))
}

func (x *Index) openSegment(ctx context.Context, object store.Object) (*segment, error) {
	s := &segment{store: x.store, object: object}
	_, err := fmt.Sscanf(object.Key, segmentName, &s.headerBytes, new(string))
	if err != nil || s.headerBytes <= 0 || s.headerBytes > object.Size {
		return nil, errDamaged
	}
	length := s.headerBytes
	if object.Size <= wholeBytes {
		length = object.Size
	}
	content := make([]byte, length)
	if err := x.store.ReadAt(ctx, object.Key, content, 0); err != nil {
		return nil, err
	}
	header := content[:s.headerBytes]
	if x.nameOf(header) != object.Key || s.decodeHeader(header) != nil {
		return nil, errDamaged
	}
	if s.headerBytes+s.start(len(s.buckets)) != object.Size {
		return nil, errDamaged
	}
	if length < object.Size {
		return s, nil
	}
	s.body = content[s.headerBytes:]
	if !s.isSound(0, len(s.buckets), s.body) {
		return nil, errDamaged
	}
	return s, nil
}

func (s *segment) decodeHeader(header []byte) error {
	source := bytes.NewReader(header)
	if err := binary.Read(source, binary.LittleEndian, &s.shape); err != nil {
		return err
	}
	s.files = make([]FileID, s.Files)
	s.numbers = make(map[FileID]uint32, s.Files)
	for number := range s.Files {
		if _, err := source.Read(s.files[number][:]); err != nil {
			return err
		}
		s.numbers[s.files[number]] = number
	}
	s.buckets = make([]bucket, 1<<s.BucketBits)
	return binary.Read(source, binary.LittleEndian, s.buckets)
}

// start returns where a bucket begins, or the last one ends.
func (s *segment) start(bucket int) int64 {
	if bucket == 0 {
		return 0
	}
	return int64(s.buckets[bucket-1].End)
}

// cut returns a bucket out of the bytes that begin with the bucket from.
func (s *segment) cut(bucket, from int, content []byte) []byte {
	return content[s.start(bucket)-s.start(from) : s.start(bucket+1)-s.start(from)]
}

func (s *segment) isSound(from, to int, content []byte) bool {
	for i := from; i < to; i++ {
		if checksumOf(s.cut(i, from, content)) != s.buckets[i].Checksum {
			return false
		}
	}
	return true
}

// fetch returns the bytes of the buckets from..to-1, once they have matched their checksums.
func (s *segment) fetch(ctx context.Context, from, to int) ([]byte, error) {
	if s.body != nil {
		return s.body[s.start(from):s.start(to)], nil
	}
	content := make([]byte, s.start(to)-s.start(from))
	if err := s.store.ReadAt(ctx, s.object.Key, content, s.headerBytes+s.start(from)); err != nil {
		return nil, err
	}
	if !s.isSound(from, to, content) {
		return nil, errDamaged
	}
	return content, nil
}

// decode appends the entries of a bucket, in order.
func (s *segment) decode(entries []entry, bucket int, content []byte) []entry {
	files := uint64(s.Files)
	reader := riceReader{bytes: content, lowBits: int(s.LowBits)}
	value := s.firstOf(bucket) * files
	for gap, ok := reader.read(); ok; gap, ok = reader.read() {
		value += gap
		entries = append(entries, entryOf(uint32(value/files), uint32(value%files)))
	}
	return entries
}

// lookup returns the numbers of the files that have one of some sorted fingerprints.
func (s *segment) lookup(ctx context.Context, fingerprints []uint32) (map[uint32]bool, error) {
	runs := s.runsOf(fingerprints)
	found := make([][]uint32, len(runs))
	var group errgroup.Group
	group.SetLimit(readsInFlight)
	for i, run := range runs {
		group.Go(func() (err error) {
			found[i], err = s.lookupRun(ctx, run)
			return err
		})
	}
	err := group.Wait()
	mayHold := map[uint32]bool{}
	for _, number := range slices.Concat(found...) {
		mayHold[number] = true
	}
	return mayHold, err
}

// runsOf divides sorted fingerprints into those that one request serves.
func (s *segment) runsOf(fingerprints []uint32) (runs [][]uint32) {
	var start, end int64 // of the last run's bytes
	for _, fingerprint := range fingerprints {
		bucket := s.bucketOf(fingerprint)
		if runs == nil || s.start(bucket)-end > maxGapBytes || s.start(bucket)-start > maxReadBytes {
			runs = append(runs, nil)
			start = s.start(bucket)
		}
		end = s.start(bucket + 1)
		runs[len(runs)-1] = append(runs[len(runs)-1], fingerprint)
	}
	return runs
}

func (s *segment) lookupRun(ctx context.Context, run []uint32) (files []uint32, _ error) {
	from := s.bucketOf(run[0])
	content, err := s.fetch(ctx, from, s.bucketOf(run[len(run)-1])+1)
	if err != nil {
		return nil, err
	}
	entries := make([]entry, 0, bucketEntries)
	decoded := -1
	for _, fingerprint := range run {
		if bucket := s.bucketOf(fingerprint); bucket != decoded {
			entries = s.decode(entries[:0], bucket, s.cut(bucket, from, content))
			decoded = bucket
		}
		i, _ := slices.BinarySearch(entries, entryOf(fingerprint, 0))
		for ; i < len(entries) && entries[i].fingerprint() == fingerprint; i++ {
			files = append(files, entries[i].file())
		}
	}
	return files, nil
}

// A source appends those of its remaining entries whose fingerprints are under a limit.
type source func(entries []entry, limit uint64) []entry

// fileSource gives the entries of one file.
func fileSource(number uint32, fingerprints []uint32) source {
	slices.Sort(fingerprints)
	return func(entries []entry, limit uint64) []entry {
		for len(fingerprints) > 0 && uint64(fingerprints[0]) < limit {
			entries = append(entries, entryOf(fingerprints[0], number))
			fingerprints = fingerprints[1:]
		}
		return entries
	}
}

// dropped is the new number of a file that a segment forgets.
const dropped = -1

// source reads the whole segment, and gives its entries with new numbers for the files.
func (s *segment) source(ctx context.Context, numbers []int) (source, error) {
	content, err := s.fetch(ctx, 0, len(s.buckets))
	var decoded, waiting []entry
	next := 0
	return func(entries []entry, limit uint64) []entry {
		for {
			for ; len(waiting) > 0 && uint64(waiting[0].fingerprint()) < limit; waiting = waiting[1:] {
				if number := numbers[waiting[0].file()]; number != dropped {
					entries = append(entries, entryOf(waiting[0].fingerprint(), uint32(number)))
				}
			}
			if len(waiting) > 0 || next == len(s.buckets) {
				return entries
			}
			decoded = s.decode(decoded[:0], next, s.cut(next, 0, content))
			waiting = decoded
			next++
		}
	}, err
}

// encode returns a segment with about so many entries.
func encode(files []FileID, expected int, sources []source) (header, content []byte) {
	meanGap := uint64(len(files)) << 32 / uint64(max(expected, 1))
	s := shape{
		Files:      uint32(len(files)),
		BucketBits: uint8(bits.Len(uint(expected / bucketEntries))),
		LowBits:    uint8(min(bits.Len64(meanGap/2), maxLowBits)),
	}
	buckets := make([]bucket, 1<<s.BucketBits)
	headerBytes := binary.Size(s) + len(files)*len(FileID{}) + binary.Size(buckets)
	room := headerBytes + expected*(int(s.LowBits)+3)/8
	writer := riceWriter{bytes: make([]byte, headerBytes, room), lowBits: int(s.LowBits)}
	var entries []entry
	for i := range buckets {
		entries = entries[:0]
		for _, appendUnder := range sources {
			entries = appendUnder(entries, s.firstOf(i+1))
		}
		slices.Sort(entries)
		start := len(writer.bytes)
		last := s.firstOf(i) * uint64(s.Files)
		for _, e := range entries {
			value := uint64(e.fingerprint())*uint64(s.Files) + uint64(e.file())
			writer.write(value - last)
			last = value
		}
		writer.pad()
		s.Entries += uint32(len(entries))
		buckets[i] = bucket{End: uint32(len(writer.bytes) - headerBytes), Checksum: checksumOf(writer.bytes[start:])}
	}
	// The header goes into the room before the buckets. Values of a fixed size cannot fail.
	header, _ = binary.Append(writer.bytes[:0], binary.LittleEndian, s)
	for _, id := range files {
		header = append(header, id[:]...)
	}
	header, _ = binary.Append(header, binary.LittleEndian, buckets)
	return header, writer.bytes
}
