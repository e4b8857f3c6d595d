package keyindex

import "math/bits"

// The Rice code stores a number as its high part, in that many zero bits and a one, and then its
// low bits as they are. For the gaps between random numbers, that is within 2% of the least possible.

// maxLowBits leaves room in 64 bits for a byte more.
const maxLowBits = 48

type riceWriter struct {
	bytes   []byte
	lowBits int
	pending uint64
	count   int // of the pending bits
}

func (w *riceWriter) write(number uint64) {
	w.count += int(number >> w.lowBits)
	w.drain()
	w.pending |= (number&(1<<w.lowBits-1)<<1 | 1) << w.count
	w.count += 1 + w.lowBits
	w.drain()
}

func (w *riceWriter) drain() {
	for ; w.count >= 8; w.count -= 8 {
		w.bytes = append(w.bytes, byte(w.pending))
		w.pending >>= 8
	}
}

// pad fills the last byte with zeros.
func (w *riceWriter) pad() {
	w.count += 7
	w.drain()
	w.count = 0
}

type riceReader struct {
	bytes   []byte
	lowBits int
	pending uint64
	count   int // of the pending bits
}

// read reports false at the end.
func (r *riceReader) read() (number uint64, ok bool) {
	high := 0
	for r.pending == 0 {
		if len(r.bytes) == 0 {
			return 0, false
		}
		high += r.count
		r.count = 0
		r.fill()
	}
	zeros := bits.TrailingZeros64(r.pending)
	r.skip(zeros + 1)
	r.fill()
	number = uint64(high+zeros)<<r.lowBits | r.pending&(1<<r.lowBits-1)
	r.skip(r.lowBits)
	return number, true
}

func (r *riceReader) fill() {
	for ; r.count <= 56 && len(r.bytes) > 0; r.count += 8 {
		r.pending |= uint64(r.bytes[0]) << r.count
		r.bytes = r.bytes[1:]
	}
}

func (r *riceReader) skip(count int) {
	r.pending >>= count
	r.count -= count
}
