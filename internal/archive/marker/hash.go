package marker

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash"
	"slices"
)

// fullHash is the HMAC-SHA-256 of a token under a salt, as a marker stores it.
type fullHash [sha256.Size]byte

func (h fullHash) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }

// Hash is the first half of a stored hash. Millions of them fit in memory, and
// 128 bits are too many to match by chance.
type Hash [sha256.Size / 2]byte

// MarshalText implements encoding.TextMarshaler.
func (h Hash) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }

// UnmarshalText reads a whole hash, as in a marker, or a half, as in a tombstone or the index.
func (h *Hash) UnmarshalText(text []byte) error {
	var full fullHash
	if len(text) != hex.EncodedLen(len(full)) && len(text) != hex.EncodedLen(len(h)) {
		return errors.New("a hash has the wrong length")
	}
	_, err := hex.Decode(full[:], text)
	*h = Hash(full[:])
	return err
}

func compareHashes(a, b Hash) int {
	if order := cmp.Compare(binary.BigEndian.Uint64(a[:]), binary.BigEndian.Uint64(b[:])); order != 0 {
		return order
	}
	return cmp.Compare(binary.BigEndian.Uint64(a[8:]), binary.BigEndian.Uint64(b[8:]))
}

func (t *Term) holds(h Hash) bool {
	_, found := slices.BinarySearchFunc(t.Hashes, h, compareHashes)
	return found
}

// hasher hashes tokens under one salt, for one goroutine.
type hasher struct {
	mac    hash.Hash
	sum    fullHash
	hashes []Hash // scratch space for the hashes of one row
}

func newHasher(salt string) *hasher { return &hasher{mac: hmac.New(sha256.New, []byte(salt))} }

func (h *hasher) full(token []byte) fullHash {
	h.mac.Reset()
	h.mac.Write(token)
	h.mac.Sum(h.sum[:0])
	return h.sum
}

func (h *hasher) short(token []byte) Hash {
	h.full(token)
	return Hash(h.sum[:])
}
