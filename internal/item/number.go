package item

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"

	"ttlarchive/internal/item/scan"
)

// maxExponent is far beyond DynamoDB's 1E-130 to 1E+126, yet keeps a number
// from growing without limit when it is written in full.
const maxExponent = 1000

// Number is an exact decimal: its digits, read as an integer, times ten to the
// power of exponent. The digits have no leading or trailing zero, and lie in
// two pieces because the point may stand between them. Zero has none.
type Number struct {
	head, tail []byte
	exponent   int
	negative   bool
}

// ParseNumber reads any notation that DynamoDB accepts, such as +5, .5, 007 or 1.5E2.
func ParseNumber(text []byte) (Number, bool) {
	var n Number
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		n.negative = text[0] == '-'
		text = text[1:]
	}
	n.head, text = cutDigits(text)
	if len(text) > 0 && text[0] == '.' {
		n.tail, text = cutDigits(text[1:])
	}
	if n.Digits() == 0 {
		return Number{}, false
	}
	if len(text) > 0 {
		exponent, err := strconv.Atoi(string(text[1:]))
		if text[0]|0x20 != 'e' || err != nil || exponent < -maxExponent || exponent > maxExponent {
			return Number{}, false
		}
		n.exponent = exponent
	}

	n.tail = trimZeros(n.tail)
	n.exponent -= len(n.tail)
	if len(n.tail) == 0 {
		trimmed := trimZeros(n.head)
		n.exponent += len(n.head) - len(trimmed)
		n.head = trimmed
	}
	n.head = skipZeros(n.head)
	if len(n.head) == 0 {
		n.tail = skipZeros(n.tail)
	}
	if n.Digits() == 0 {
		return Number{}, true
	}
	return n, true
}

func trimZeros(digits []byte) []byte {
	for len(digits) > 0 && digits[len(digits)-1] == '0' {
		digits = digits[:len(digits)-1]
	}
	return digits
}

func skipZeros(digits []byte) []byte {
	for len(digits) > 0 && digits[0] == '0' {
		digits = digits[1:]
	}
	return digits
}

func cutDigits(text []byte) (digits, rest []byte) {
	i := 0
	for i < len(text) && text[i]-'0' < 10 {
		i++
	}
	return text[:i], text[i:]
}

// DynamoDB's numbers have at most so many digits before and after the point.
const (
	maxDynamoDBWhole = 126
	maxDynamoDBScale = 130 + 37
)

// jsonNumber returns text itself if it is a JSON number, or else the same number as a plain decimal.
// It also returns what the number adds to the weight of its item, beyond the 1 that every value adds.
func jsonNumber(text scan.Text) (number scan.Text, weight int, ok bool) {
	isJSON := scan.IsNumber(text)
	if isJSON && !hasExponent(text) {
		return text, 0, true
	}
	n, ok := ParseNumber(text)
	growth := max(n.plainBytes()-len(text), 0)
	switch {
	case !ok:
		return text, 0, false
	case !isJSON:
		return n.AppendPlain(nil), growth, true
	case n.Whole() > maxDynamoDBWhole || n.Scale() > maxDynamoDBScale:
		return text, growth, true
	}
	return text, 1, true // DynamoDB counts two bytes or more for a number
}

func hasExponent(number []byte) bool {
	for _, c := range number {
		if c > '9' {
			return true
		}
	}
	return false
}

// Digits counts the significant digits.
func (n Number) Digits() int { return len(n.head) + len(n.tail) }

// Whole counts the digits before the point.
func (n Number) Whole() int { return max(n.Digits()+n.exponent, 0) }

// Scale counts the digits after the point.
func (n Number) Scale() int { return max(-n.exponent, 0) }

// digit returns the i-th significant digit, with zeros on either side of them.
func (n Number) digit(i int) byte {
	switch {
	case i < 0 || i >= n.Digits():
		return '0'
	case i < len(n.head):
		return n.head[i]
	}
	return n.tail[i-len(n.head)]
}

// Compare orders two numbers by value, exactly.
func (n Number) Compare(other Number) int {
	if c := cmp.Compare(n.sign(), other.sign()); c != 0 {
		return c
	}
	c := cmp.Compare(n.Digits()+n.exponent, other.Digits()+other.exponent)
	for i := 0; c == 0 && i < max(n.Digits(), other.Digits()); i++ {
		c = cmp.Compare(n.digit(i), other.digit(i))
	}
	return c * n.sign()
}

// AppendOrdered appends bytes that order numbers as Compare does.
func (n Number) AppendOrdered(dst []byte) []byte {
	dst = append(dst, byte(2+n.sign()))
	start := len(dst)
	dst = binary.BigEndian.AppendUint32(dst, uint32(n.Digits()+n.exponent)^1<<31)
	dst = append(append(dst, n.head...), n.tail...)
	dst = append(dst, '0'-1) // so that -1 comes after -1.5
	if n.sign() < 0 {
		for i := start; i < len(dst); i++ {
			dst[i] = ^dst[i]
		}
	}
	return dst
}

func (n Number) sign() int {
	switch {
	case n.Digits() == 0:
		return 0
	case n.negative:
		return -1
	}
	return 1
}

// AppendPlain appends the shortest text that has no exponent.
func (n Number) AppendPlain(dst []byte) []byte {
	if n.negative {
		dst = append(dst, '-')
	}
	point := n.Digits() + n.exponent
	for i := min(0, point-1); i < max(point, n.Digits()); i++ {
		if i == point {
			dst = append(dst, '.')
		}
		dst = append(dst, n.digit(i))
	}
	return dst
}

// plainBytes is the length of what AppendPlain appends.
func (n Number) plainBytes() int {
	size := max(n.Whole(), 1)
	if n.Scale() > 0 {
		size += len(".") + n.Scale()
	}
	if n.negative {
		size += len("-")
	}
	return size
}

// Int128 returns the number times ten to the power of scale, in two's
// complement and rounded down, if that has at most 38 digits.
func (n Number) Int128(scale int) (high int64, low uint64, ok bool) {
	if n.Digits() == 0 {
		return 0, 0, true
	}
	width := n.Digits() + n.exponent + scale
	if width > 38 {
		return 0, 0, false
	}
	var hi, carry uint64
	for i := range width {
		over, product := bits.Mul64(low, 10)
		low, carry = bits.Add64(product, uint64(n.digit(i)-'0'), 0)
		hi = hi*10 + over + carry
	}
	if n.negative {
		// Flipping the bits gives one below the negation, which is the rounded result if digits were cut off.
		hi = ^hi
		low = ^low
		if n.exponent+scale >= 0 {
			low, carry = bits.Add64(low, 1, 0)
			hi += carry
		}
	}
	return int64(hi), low, true
}

// Int64 is Int128 for results that fit an int64.
func (n Number) Int64(scale int) (int64, bool) {
	high, low, ok := n.Int128(scale)
	return int64(low), ok && (high == 0 && low <= math.MaxInt64 || high == -1 && low > math.MaxInt64)
}
