package format

import (
	"bytes"
	"hash/crc32"
	"io"
	"math/bits"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/bloom"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	meta "github.com/parquet-go/parquet-go/format"
)

// chunk describes the pages of one column in one row group.
type chunk struct {
	metadata    meta.ColumnChunk
	bloomFilter []byte // encoded; empty if there is none
	columnIndex []byte // encoded
	offsetIndex meta.OffsetIndex
}

// moveTo makes the chunk say that its pages start at offset.
func (c *chunk) moveTo(offset int64) {
	distance := offset - c.metadata.MetaData.DataPageOffset
	c.metadata.MetaData.DataPageOffset = offset
	for i := range c.offsetIndex.PageLocations {
		c.offsetIndex.PageLocations[i].Offset += distance
	}
}

// chunkWriter encodes one column in one row group, and may then begin another in the same memory.
type chunkWriter struct {
	*columnWriter
	page      page         // that is being filled
	ended     []page       // and not yet compressed
	spare     []page       // empty, with memory to use again
	pages     bytes.Buffer // those that are compressed
	keyHashes []uint64
	scratch   []byte

	rows            int64
	metadata        meta.ColumnMetaData
	least, greatest parquet.Value
	indexer         parquet.ColumnIndexer
	offsetIndex     meta.OffsetIndex
	// How often each level occurs in each page.
	repetitionCounts, definitionCounts []int64
}

func (w *chunkWriter) begin(c *columnWriter) {
	*w = chunkWriter{
		columnWriter: c,
		ended:        w.ended[:0],
		spare:        w.spare,
		pages:        w.pages, // which finish has emptied
		keyHashes:    w.keyHashes[:0],
		scratch:      w.scratch,
		indexer:      c.leaf.NewColumnIndexer(parquet.DefaultColumnIndexSizeLimit),
		metadata: meta.ColumnMetaData{
			Type:         *c.leaf.PhysicalType(),
			Encoding:     []meta.Encoding{meta.Plain, meta.RLE},
			PathInSchema: c.path,
			Codec:        meta.Zstd,
		},
	}
}

func (p *page) emptied() page {
	return page{repetitions: p.repetitions[:0], definitions: p.definitions[:0], values: p.values[:0]}
}

// add copies a block of rows. A page ends only after a block, and so never within a row.
func (w *chunkWriter) add(block []*Row) {
	p := &w.page
	if p.rows == 0 {
		*p = w.emptyPage()
	}
	p.add(w.columnWriter, block)
	size := len(p.values) + len(p.repetitions) + len(p.definitions)
	if size >= fullPageBytes || size >= w.earlyPageBytes && p.rows >= manyValues {
		w.endPage()
	}
}

func (w *chunkWriter) emptyPage() (p page) {
	if last := len(w.spare) - 1; last >= 0 {
		p = w.spare[last]
		w.spare = w.spare[:last]
	} else if len(w.ended) > 0 { // growing step by step would leave four times as much garbage
		p.values = make([]byte, 0, min(len(w.ended[0].values), pageBytes)+blockBytes)
	}
	return p
}

func (w *chunkWriter) endPage() {
	if w.page.rows == 0 {
		return
	}
	w.ended = append(w.ended, w.page)
	w.page = page{}
}

// compress encodes the pages that have ended.
func (w *chunkWriter) compress() error {
	for i := range w.ended {
		p := &w.ended[i]
		if w.column.Type.Kind == Boolean {
			p.packBooleans()
		}
		w.describePage(p)
		start := w.pages.Len()
		if err := w.compressPage(p); err != nil {
			return err
		}
		w.offsetIndex.PageLocations = append(w.offsetIndex.PageLocations, meta.PageLocation{
			Offset:             int64(start),
			CompressedPageSize: int32(w.pages.Len() - start),
			FirstRowIndex:      w.rows,
		})
		w.rows += p.rows
		w.spare = append(w.spare, p.emptied())
	}
	w.ended = w.ended[:0]
	return nil
}

// describePage adds the page to the statistics, the indexes and the bloom filter.
func (w *chunkWriter) describePage(p *page) {
	w.repetitionCounts = appendCounts(w.repetitionCounts, p.repetitions, w.maxRepetition)
	w.definitionCounts = appendCounts(w.definitionCounts, p.definitions, w.maxDefinition)
	present := w.definitionCounts[len(w.definitionCounts)-1]
	count := int64(len(p.definitions))
	w.metadata.NumValues += count
	w.metadata.Statistics.NullCount += count - present

	var least, greatest parquet.Value
	if present > 0 {
		least, greatest = w.pageBounds(p, int(present))
		if w.least.IsNull() || w.leaf.Compare(least, w.least) < 0 {
			w.least = least
		}
		if w.greatest.IsNull() || w.leaf.Compare(greatest, w.greatest) > 0 {
			w.greatest = greatest
		}
	}
	w.indexer.IndexPage(count, count-present, least, greatest)

	if w.leaf.Kind() == parquet.ByteArray {
		size := int64(len(p.values)) - present*lengthBytes
		w.offsetIndex.UnencodedByteArrayDataBytes = append(w.offsetIndex.UnencodedByteArrayDataBytes, size)
		w.metadata.SizeStatistics.UnencodedByteArrayDataBytes += size
	}
	if w.hasBloomFilter {
		for key := range p.texts() {
			w.keyHashes = append(w.keyHashes, bloom.XXH64{}.Sum64(key))
		}
	}
}

// appendCounts appends how often each level occurs, unless there is only one.
func appendCounts(counts []int64, levels []byte, highest byte) []int64 {
	if highest == 0 {
		return counts
	}
	for level := range highest + 1 {
		counts = append(counts, int64(bytes.Count(levels, []byte{level})))
	}
	return counts
}

// sumCounts adds up what appendCounts gave for each page.
func sumCounts(counts []int64, highest byte) []int64 {
	if highest == 0 {
		return nil
	}
	sums := make([]int64, highest+1)
	for i, count := range counts {
		sums[i%len(sums)] += count
	}
	return sums
}

// pageBounds returns two values that all of the page lies between. They share no memory with it.
func (w *chunkWriter) pageBounds(p *page, present int) (least, greatest parquet.Value) {
	if w.leaf.Kind() == parquet.ByteArray {
		least, greatest = shortBounds(p.textBounds())
	} else {
		least, greatest, _ = w.leaf.NewPage(0, present, w.leaf.NewValues(p.values, nil)).Bounds()
	}
	return least.Clone(), greatest.Clone()
}

// textBounds takes one comparison for each string if they are sorted, as keys are, or all the same.
func (p *page) textBounds() (least, greatest []byte) {
	for text := range p.texts() {
		if least == nil {
			least = text
		}
		switch order := bytes.Compare(text, greatest); {
		case order > 0:
			greatest = text
		case order < 0 && bytes.Compare(text, least) < 0:
			least = text
		}
	}
	return least, greatest
}

// compressPage appends the page and its header to w.pages.
func (w *chunkWriter) compressPage(p *page) error {
	levels, err := appendLevels(nil, p.repetitions, w.maxRepetition)
	if err != nil {
		return err
	}
	levels, err = appendLevels(levels, p.definitions, w.maxDefinition)
	if err != nil {
		return err
	}
	p.values = slices.Insert(p.values, 0, levels...)
	compressor, err := encoder()
	if err != nil {
		return err
	}
	w.scratch = compressor.EncodeAll(p.values, w.scratch[:0])
	header, err := thrift.Marshal(new(thrift.CompactProtocol), &meta.PageHeader{
		Type:                 meta.DataPage,
		UncompressedPageSize: int32(len(p.values)),
		CompressedPageSize:   int32(len(w.scratch)),
		CRC:                  int32(crc32.ChecksumIEEE(w.scratch)),
		DataPageHeader: thrift.New(meta.DataPageHeader{
			NumValues:               int32(len(p.definitions)),
			Encoding:                meta.Plain,
			DefinitionLevelEncoding: meta.RLE,
			RepetitionLevelEncoding: meta.RLE,
		}),
	})
	w.pages.Write(header)
	w.pages.Write(w.scratch)
	w.metadata.TotalUncompressedSize += int64(len(header) + len(p.values))
	return err
}

// appendLevels encodes levels, unless there is only one.
func appendLevels(dst, levels []byte, highest byte) ([]byte, error) {
	if highest == 0 {
		return dst, nil
	}
	encoding := rle.Encoding{BitWidth: bits.Len8(highest)}
	runs, err := encoding.EncodeLevels(nil, levels)
	return appendWithLength(dst, runs), err
}

// finish writes the pages, which have waited in memory until now.
func (w *chunkWriter) finish(to io.Writer) (chunk, error) {
	w.endPage()
	if err := w.compress(); err != nil {
		return chunk{}, err
	}
	size, err := w.pages.WriteTo(to)
	if err != nil {
		return chunk{}, err
	}
	index := w.indexer.ColumnIndex()
	index.RepetitionLevelHistogram = w.repetitionCounts
	index.DefinitionLevelHistogram = w.definitionCounts
	columnIndex, err := thrift.Marshal(new(thrift.CompactProtocol), &index)
	if err != nil {
		return chunk{}, err
	}
	var bloomFilter []byte
	if w.hasBloomFilter {
		bloomFilter, err = w.encodeBloomFilter()
	}

	m := w.metadata
	m.TotalCompressedSize = size
	m.BloomFilterLength = int32(len(bloomFilter))
	m.SizeStatistics.RepetitionLevelHistogram = sumCounts(w.repetitionCounts, w.maxRepetition)
	m.SizeStatistics.DefinitionLevelHistogram = sumCounts(w.definitionCounts, w.maxDefinition)
	m.EncodingStats = []meta.PageEncodingStats{
		{PageType: meta.DataPage, Encoding: meta.Plain, Count: int32(len(w.offsetIndex.PageLocations))},
	}
	if !w.least.IsNull() {
		// An empty bound is stored, and a nil one is not.
		m.Statistics.MinValue = w.least.AppendBytes([]byte{})
		m.Statistics.MaxValue = w.greatest.AppendBytes([]byte{})
	}
	return chunk{
		metadata:    meta.ColumnChunk{MetaData: m, ColumnIndexLength: int32(len(columnIndex))},
		bloomFilter: bloomFilter,
		columnIndex: columnIndex,
		offsetIndex: w.offsetIndex,
	}, err
}

// encodeBloomFilter rounds the filter's size up to a power of two. Arrow C++,
// and the engines that are built on it, refuse any other size.
func (w *chunkWriter) encodeBloomFilter() ([]byte, error) {
	blocks := bloom.NumSplitBlocksOf(w.rows, bloomBits)
	filter := make(bloom.SplitBlockFilter, 1<<bits.Len(uint(blocks-1)))
	filter.InsertBulk(w.keyHashes)
	header, err := thrift.Marshal(new(thrift.CompactProtocol), &meta.BloomFilterHeader{
		NumBytes:    int32(len(filter.Bytes())),
		Algorithm:   meta.BloomFilterAlgorithm{Value: &meta.SplitBlockAlgorithm{}},
		Hash:        meta.BloomFilterHash{Value: &meta.XxHash{}},
		Compression: meta.BloomFilterCompression{Value: &meta.BloomFilterUncompressed{}},
	})
	return append(header, filter.Bytes()...), err
}

// encoder uses entropy coding even where nothing repeats, which shrinks ids and base64.
var encoder = sync.OnceValues(func() (*zstd.Encoder, error) {
	return zstd.NewWriter(nil,
		zstd.WithWindowSize(pageBytes), // before the level, which would halve the blocks of 128 KB
		zstd.WithEncoderLevel(zstd.SpeedFastest),
		zstd.WithAllLitEntropyCompression(true),
		zstd.WithLowerEncoderMem(true),
		zstd.WithEncoderCRC(false), // each page has its own
		zstd.WithZeroFrames(true),
	)
})

const (
	// exactBoundBytes is a partition key of 2,048 bytes, in base64.
	exactBoundBytes = 2732
	cutBoundBytes   = 64
)

// shortBounds returns two strings of UTF-8 that least and greatest lie between. Bounds go into the footer
// uncompressed, so whole large items would make it many megabytes.
func shortBounds(least, greatest []byte) (lower, upper parquet.Value) {
	if prefix := boundPrefix(least); prefix != nil {
		least = prefix
	}
	if prefix := boundPrefix(greatest); prefix != nil {
		last, size := utf8.DecodeLastRune(prefix)
		greatest = utf8.AppendRune(slices.Clone(prefix[:len(prefix)-size]), last+1)
	}
	return parquet.ByteArrayValue(least), parquet.ByteArrayValue(greatest)
}

// boundPrefix returns the start of a long text, ending in a character that has a successor: an ASCII one
// if possible. It returns nil if the text is to stay whole.
func boundPrefix(text []byte) []byte {
	if len(text) <= exactBoundBytes {
		return nil
	}
	for n := cutBoundBytes; n > 0; n-- {
		if text[n-1] < 0x7f {
			return text[:n]
		}
	}
	for n := 0; n < len(text); {
		r, size := utf8.DecodeRune(text[n:])
		n += size
		if n >= cutBoundBytes && utf8.ValidRune(r+1) {
			return text[:n]
		}
	}
	return nil
}
