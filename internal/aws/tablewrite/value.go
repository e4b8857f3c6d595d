package tablewrite

import (
	"bytes"
	"crypto/sha256"
	"slices"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/item"
)

// Units estimates what a write of the item costs the table itself: a unit for each KB begun.
func Units(image item.Value) int { return (image.Size() + 1023) / 1024 }

// SameItem reports whether DynamoDB holds two items equal, though it rewrites numbers and reorders sets.
func SameItem(a, b livetable.Attributes) bool {
	var sums [2][]byte
	for i, values := range []livetable.Attributes{a, b} {
		image, err := livetable.FromAttributes(values)
		if err != nil {
			return false
		}
		hash := sha256.New()
		image.HashFingerprint(hash)
		sums[i] = hash.Sum(nil)
	}
	return bytes.Equal(sums[0], sums[1])
}

// Signature names the attributes of each item that the AWS Database Encryption SDK wrote.
var Signature = []string{"aws_dbe_head", "aws_dbe_foot"}

// IsSigned reports whether the item has a part of the Signature.
func IsSigned(image item.Value) bool {
	return slices.ContainsFunc(Signature, func(name string) bool { return image.Member(name) != nil })
}
