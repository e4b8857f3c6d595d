package query

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// What a search finds in a binary decides what a marker covers, so these are part of the format.
const (
	// MaxOpenedBytes bounds what the binaries of one item may expand to.
	MaxOpenedBytes = 8 << 20
	// maxLayers bounds compression within compression.
	maxLayers = 4
	// maxWindow bounds the memory that a ZSTD frame may ask for.
	maxWindow = 2 * MaxOpenedBytes
)

// MayHoldBinary reports whether a stored row can have a binary. It needs only item_types.
func MayHoldBinary(row *format.Row) bool {
	keys := &row.Layout.Keys
	return bytes.Contains(row.ItemTypes, []byte(`:"B`)) || keys.Partition.Type == item.B || keys.Sort.Type == item.B
}

// Unsearched reports whether a test of this row has met a binary that it could not open, or not to its end.
func (c *Candidate) Unsearched() bool { return c.binaries.unsearched }

// anyTextInBinary tests a binary's bytes, and what they expand to, each as if it were a string.
func (c *Candidate) anyTextInBinary(encoded []byte, test func(item.Type, []byte) bool) bool {
	return slices.ContainsFunc(c.binaries.layersOf(encoded), func(content []byte) bool {
		return test(item.S, content) || c.anyTextIn(c.nested(0).DecodeJSON(content), 1, test)
	})
}

// binaries are those of one row. Each is opened once, however many tests look at it.
type binaries struct {
	layers      map[string][][]byte // by the base64
	openedBytes int
	unsearched  bool
}

// layersOf returns a binary's bytes, then what they hold if they are compressed, and so on.
func (b *binaries) layersOf(encoded []byte) [][]byte {
	if layers, known := b.layers[string(encoded)]; known {
		return layers
	}
	content, err := base64.StdEncoding.AppendDecode(nil, encoded)
	layers := [][]byte{content}
	for err == nil {
		content, err = expand(content, MaxOpenedBytes-b.openedBytes)
		b.openedBytes += len(content)
		if err == nil && len(layers) > maxLayers {
			err = errTooLarge
		}
		if err != nil && len(content) > 0 {
			content = append(content, 0) // or its end could pass for that of a shorter value
		}
		if len(content) > 0 {
			layers = append(layers, content)
		}
	}
	b.unsearched = b.unsearched || !errors.Is(err, errPlain)
	if len(layers) > 1 {
		if b.layers == nil {
			b.layers = map[string][][]byte{}
		}
		b.layers[string(encoded)] = layers
	}
	return layers
}

var (
	errPlain    = errors.New("it is not compressed")
	errTooLarge = errors.New("it holds too much")
	errUnopened = errors.New("it holds something that is not gzip, zlib or ZSTD")
)

// otherMagics begin LZ4, Snappy, xz, ZIP and 7z.
var otherMagics = []string{
	"\x04\x22\x4d\x18", "\xff\x06\x00\x00sNaPpY", "\x82SNAPPY", "\xfd7zXZ", "PK\x03\x04", "7z\xbc\xaf",
}

// expand returns up to limit bytes of what compressed bytes hold. With an error, that is as much as could be read.
func expand(packed []byte, limit int) ([]byte, error) {
	starts := func(magic string) bool { return bytes.HasPrefix(packed, []byte(magic)) }
	switch {
	case starts("\x1f\x8b\x08"):
		return expandGzip(packed, limit)
	case starts("\x28\xb5\x2f\xfd") || isSkippableFrame(packed):
		return expandZstd(packed, limit)
	case hasZlibHeader(packed):
		return expandZlib(packed, limit)
	case slices.ContainsFunc(otherMagics, starts) || isBzip2(packed):
		return nil, errUnopened
	}
	return nil, errPlain
}

func isSkippableFrame(packed []byte) bool {
	return len(packed) > 8 && packed[0]&0xf0 == 0x50 && string(packed[1:4]) == "\x2a\x4d\x18"
}

func hasZlibHeader(packed []byte) bool {
	return len(packed) > 2 && packed[0]&0x8f == 8 && (int(packed[0])<<8|int(packed[1]))%31 == 0
}

func isBzip2(packed []byte) bool {
	return len(packed) > 10 && string(packed[:3]) == "BZh" && string(packed[4:10]) == "1AY&SY"
}

// A reader costs more to make than a small binary does to open.
var (
	gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}
	zlibReaders sync.Pool
	zstdReaders = sync.Pool{New: func() any {
		reader, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		return reader // the options are valid
	}}
)

func expandGzip(packed []byte, limit int) ([]byte, error) {
	reader, _ := gzipReaders.Get().(*gzip.Reader)
	defer gzipReaders.Put(reader)
	if err := reader.Reset(bytes.NewReader(packed)); err != nil {
		return nil, err
	}
	return readUpTo(reader, limit)
}

func expandZstd(packed []byte, limit int) ([]byte, error) {
	reader, _ := zstdReaders.Get().(*zstd.Decoder)
	defer zstdReaders.Put(reader)
	if err := reader.Reset(bytes.NewReader(packed)); err != nil {
		return nil, err
	}
	return readUpTo(reader, limit)
}

// expandZlib takes bytes that do not inflate for plain ones if they may be text, an id or a hash,
// or lack the usual header. One in a thousand of any binaries begins like zlib.
func expandZlib(packed []byte, limit int) ([]byte, error) {
	const usualHeader, hashBytes = 0x78, 32
	content, err := inflate(packed, limit)
	isByChance := packed[0] != usualHeader || len(packed) <= hashBytes || utf8.Valid(packed)
	if err != nil && !errors.Is(err, errTooLarge) && isByChance {
		return nil, errPlain
	}
	return content, err
}

func inflate(packed []byte, limit int) (content []byte, err error) {
	source := bytes.NewReader(packed)
	reader, _ := zlibReaders.Get().(io.Reader)
	if used, isUsed := reader.(zlib.Resetter); isUsed {
		err = used.Reset(source, nil)
	} else {
		reader, err = zlib.NewReader(source)
	}
	if err != nil {
		return nil, err
	}
	defer zlibReaders.Put(reader)
	content, err = readUpTo(reader, limit)
	if err == nil && source.Len() > 0 {
		err = errUnopened
	}
	return content, err
}

func readUpTo(reader io.Reader, limit int) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(reader, int64(limit)+1))
	if len(content) > limit {
		return content[:limit], errTooLarge
	}
	return content, err
}
