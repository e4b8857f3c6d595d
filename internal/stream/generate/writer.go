package generate

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strconv"
)

// A writer appends DynamoDB JSON, and holds the randomness that fills it.
// Strings must come to it already escaped.
type writer struct {
	json    []byte
	size    int // Roughly what DynamoDB would count for the values so far.
	scratch []byte
	rand    *rand.Rand
}

// newWriter mixes the profile into the seed, so that two profiles share no ids.
func newWriter(seed uint64, profile string) writer {
	sum := sha256.Sum256(fmt.Append(nil, profile, seed))
	state := rand.NewPCG(binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:]))
	return writer{rand: rand.New(state)}
}

func (w *writer) raw(parts ...string) {
	for _, part := range parts {
		w.json = append(w.json, part...)
	}
}

// element starts the next element of a list or set.
func (w *writer) element() *writer {
	if last := w.json[len(w.json)-1]; last != '{' && last != '[' {
		w.raw(",")
	}
	return w
}

// name starts the next attribute of an item or map.
func (w *writer) name(name string) *writer {
	w.size += len(name)
	w.element().raw(`"`, name, `":`)
	return w
}

func (w *writer) string(s string) {
	w.size += len(s)
	w.raw(`{"S":"`, s, `"}`)
}

// bytes writes a string that was built in a slice.
func (w *writer) bytes(s []byte) {
	w.size += len(s)
	w.json = append(append(append(w.json, `{"S":"`...), s...), `"}`...)
}

// build starts a string in the scratch space, for built to write.
func (w *writer) build(prefix string) []byte { return append(w.scratch[:0], prefix...) }

func (w *writer) built(s []byte) {
	w.scratch = s
	w.bytes(s)
}

func (w *writer) number(digits []byte) {
	w.size += 1 + (len(digits)+1)/2
	w.json = append(append(append(w.json, `{"N":"`...), digits...), `"}`...)
}

func (w *writer) integer(n int64) {
	var digits [20]byte
	w.number(strconv.AppendInt(digits[:0], n, 10))
}

// money writes cents as a decimal, without trailing zeros, as DynamoDB does.
func (w *writer) money(cents int64) {
	var digits [24]byte
	w.number(strconv.AppendFloat(digits[:0], float64(cents)/100, 'f', -1, 64))
}

func (w *writer) boolean(b bool) {
	w.size++
	w.raw(`{"BOOL":`, strconv.FormatBool(b), `}`)
}

func (w *writer) null() {
	w.size++
	w.raw(`{"NULL":true}`)
}

// noise writes a binary of n bytes that do not compress, like an image's.
func (w *writer) noise(n int) {
	w.size += n
	w.scratch = w.scratch[:0]
	for len(w.scratch) < n {
		w.scratch = binary.LittleEndian.AppendUint64(w.scratch, w.rand.Uint64())
	}
	w.raw(`{"B":"`)
	w.json = base64.StdEncoding.AppendEncode(w.json, w.scratch[:n])
	w.raw(`"}`)
}

// set writes a set of type SS or NS with one to four of the choices.
func (w *writer) set(kind string, choices []string) {
	w.raw(`{"`, kind, `":[`)
	first := w.rand.IntN(len(choices))
	for i := range int(w.between(1, 4)) {
		member := choices[(first+i)%len(choices)]
		w.size += len(member)
		w.element().raw(`"`, member, `"`)
	}
	w.raw(`]}`)
}

func (w *writer) object(attributes func()) {
	w.size += 3
	w.raw(`{"M":{`)
	attributes()
	w.raw(`}}`)
}

// objects writes a list of n maps.
func (w *writer) objects(n int, attributes func(i int)) {
	w.size += 3 + n
	w.raw(`{"L":[`)
	for i := range n {
		w.element().object(func() { attributes(i) })
	}
	w.raw(`]}`)
}

// between returns a number from low to high, inclusive.
func (w *writer) between(low, high int64) int64 { return low + w.rand.Int64N(high-low+1) }

func (w *writer) chance(percent int) bool { return w.rand.IntN(100) < percent }

func pick[T any](w *writer, choices []T) T { return choices[w.rand.IntN(len(choices))] }

func (w *writer) appendHex(dst []byte, digits int) []byte {
	var bits uint64
	for i := range digits {
		if i%16 == 0 {
			bits = w.rand.Uint64()
		}
		dst = append(dst, "0123456789abcdef"[bits&15])
		bits >>= 4
	}
	return dst
}

func (w *writer) appendUUID(dst []byte) []byte {
	dst = w.appendHex(dst, 36)
	id := dst[len(dst)-36:]
	for _, i := range [...]int{8, 13, 18, 23} {
		id[i] = '-'
	}
	id[14] = '4'              // the version
	id[19] = "89ab"[id[19]&3] // the variant
	return dst
}

func (w *writer) appendNumber(dst []byte, low, high int64) []byte {
	return strconv.AppendInt(dst, w.between(low, high), 10)
}
