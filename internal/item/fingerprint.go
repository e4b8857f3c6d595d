package item

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash"
	"slices"
)

// A fingerprint is a sequence of frames. A frame is a length in four bytes, followed by that many bytes.
const frameHeaderBytes = 4

// fingerprintBufferBytes is how much of a fingerprint is gathered before it is written.
const fingerprintBufferBytes = 32 << 10

// HashFingerprint hashes bytes that are equal for two values exactly when
// DynamoDB holds them equal: names and sets sorted, numbers canonical. Stored
// ids are hashes of this, so it is part of the format.
//
// It never holds the whole fingerprint, which can be forty times the size of its item: 1E+125 has 126 digits.
func (v Value) HashFingerprint(to hash.Hash) {
	f := fingerprinter{hash: to}
	f.value(v)
	to.Write(f.out)
}

type fingerprinter struct {
	out  []byte
	hash hash.Hash // out is emptied into it from time to time
}

// value writes two frames, the type and the content. An absent value has only the first.
func (f *fingerprinter) value(v Value) {
	kind := v.Type()
	f.frame([]byte(kind.String()))
	if kind == Absent {
		return
	}
	f.length(contentBytes(v))
	switch {
	case kind == L:
		for member := range v.Members() {
			f.frame(nil)
			f.value(member)
		}
	case kind == M:
		members := slices.Collect(v.Members())
		slices.SortStableFunc(members, func(a, b Value) int { return compareFrames(a.Name(), b.Name()) })
		for _, member := range members {
			f.frame(member.Name())
			f.value(member)
		}
	case kind.IsSet():
		f.set(v)
	default:
		f.out = v.AppendCanonical(f.out)
	}
}

func (f *fingerprinter) set(v Value) {
	texts := make([][]byte, 0, len(v)-1)
	for member := range v.Members() {
		if member.Type() == N {
			texts = append(texts, member.AppendCanonical(make([]byte, 0, contentBytes(member))))
		} else {
			texts = append(texts, member.Text())
		}
	}
	slices.SortFunc(texts, compareFrames)
	tag := []byte(v.Type().member().String())
	for _, text := range texts {
		f.frame(nil)
		f.frame(tag)
		f.frame(text)
	}
}

func (f *fingerprinter) frame(content []byte) {
	f.length(len(content))
	f.out = append(f.out, content...)
}

func (f *fingerprinter) length(n int) {
	if len(f.out) >= fingerprintBufferBytes {
		f.hash.Write(f.out)
		f.out = f.out[:0]
	}
	f.out = binary.BigEndian.AppendUint32(f.out, uint32(n))
}

// compareFrames orders two contents as their frames are ordered: the shorter comes first.
func compareFrames(a, b []byte) int {
	return cmp.Or(cmp.Compare(len(a), len(b)), bytes.Compare(a, b))
}

// contentBytes is the length of the second frame of a value that is not absent.
func contentBytes(v Value) int {
	if n, ok := v.Number(); ok {
		return n.plainBytes()
	}
	if kind := v.Type(); kind != M && kind != L && !kind.IsSet() {
		return len(v.Text())
	}
	size := 0
	for member := range v.Members() {
		size += frameHeaderBytes + len(member.Name())
		size += frameHeaderBytes + len(member.Type().String())
		if member.Type() != Absent {
			size += frameHeaderBytes + contentBytes(member)
		}
	}
	return size
}
