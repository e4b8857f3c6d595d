package item

import (
	"encoding/base64"
	"errors"

	"ttlarchive/internal/item/scan"
)

// notBase64 is 1 for each byte outside the standard alphabet.
var notBase64 = func() (table [256]byte) {
	for c := range table {
		table[c] = 1
	}
	for _, c := range "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/" {
		table[c] = 0
	}
	return table
}()

var strictBase64 = base64.StdEncoding.Strict()

// standardBase64 returns the standard base64 text of a binary. DynamoDB
// already sends that, which can be confirmed without decoding all of it.
func standardBase64(text scan.Text) (scan.Text, bool) {
	rest := text
	stray := byte(0)
	for ; len(rest) > 4; rest = rest[4:] {
		stray |= notBase64[rest[0]] | notBase64[rest[1]] | notBase64[rest[2]] | notBase64[rest[3]]
	}
	var last [3]byte
	if _, err := strictBase64.Decode(last[:], rest); stray == 0 && err == nil {
		return text, true
	}
	decoded, err := base64.StdEncoding.AppendDecode(nil, text.Decode())
	return base64.StdEncoding.AppendEncode([]byte{}, decoded), err == nil
}

// UnwrapBinaries undoes the second layer of base64 that Kinesis records carry.
func (it *Item) UnwrapBinaries() error {
	for i := range it.nodes {
		n := &it.nodes[i]
		if n.kind != B {
			continue
		}
		inner, _ := base64.StdEncoding.AppendDecode([]byte{}, n.text()) // Decode has checked this layer
		text, valid := standardBase64(scan.Escape(inner))
		*n = newNode(n.name(), B, text)
		if !valid {
			return errors.New("a Binary is not in base64 twice, as it is in a Kinesis record")
		}
	}
	return nil
}
