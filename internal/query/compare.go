package query

import (
	"bytes"
	"encoding/base64"
	"slices"
	"strconv"
	"unicode/utf16"

	"ttlarchive/internal/item"
)

// Operator is that of a Comparison or a Pair. There is no <>, which is the Not of Equal.
type Operator string

// The operators, as SQL writes them.
const (
	Equal          Operator = "="
	Less           Operator = "<"
	LessOrEqual    Operator = "<="
	Greater        Operator = ">"
	GreaterOrEqual Operator = ">="
)

// The operators that are written as functions.
const (
	// StartsWith holds for a string or a binary that has the other as a prefix.
	StartsWith Operator = "begins_with"
	// Includes holds for a string or a binary that has the other within it, and for a list or a set that has
	// it as a member.
	Includes Operator = "contains"
)

// IsFunction reports whether the operator is StartsWith or Includes.
func (o Operator) IsFunction() bool { return o == StartsWith || o == Includes }

var mirrored = map[Operator]Operator{
	Equal: Equal, Less: Greater, LessOrEqual: GreaterOrEqual, Greater: Less, GreaterOrEqual: LessOrEqual,
}

// Mirrored returns the operator that says the same with its sides swapped, or "" if there is none.
func (o Operator) Mirrored() Operator { return mirrored[o] }

// Operand is what a condition looks at: each value at a path, or the size of each.
//
// The size of a string is its UTF-16 code units, that of a binary its bytes, and
// that of a map, list or set its members. Any other value has no size.
type Operand struct {
	Path Path
	Size bool
	// Given stands in for the Path, as in contains(:set, a). Only Test reads it, so it has no place in a Selector.
	Given item.Value
}

// Constant is a value that is compared with those of an item.
type Constant struct {
	Type    item.Type
	Text    string     // of a scalar, as item.Value.Text gives it. A number in a filter is a plain decimal
	Members []Constant // of a list, a map or a set
	Name    string     // of a member of a map
}

// Comparison holds if a value of the operand has the constant's type, and compares so. Strings and
// binaries compare by their bytes, and numbers by value. Other values are only equal or not.
type Comparison struct {
	Operand  Operand
	Operator Operator
	Constant Constant
}

// Pair is a Comparison with each value of another operand.
type Pair struct {
	Left     Operand
	Operator Operator
	Right    Operand
}

// Between holds if one value of the operand lies between two constants of its
// type, both included. They are strings or numbers.
type Between struct {
	Operand   Operand
	Low, High Constant
}

// Test implements Condition.
func (n Comparison) Test(c *Candidate) Verdict {
	if n.Constant.HasMembers() && n.Operand.Path.meets(c.item().Excluded, anyDepth) {
		return Unknown
	}
	switch {
	case !n.Operator.IsFunction():
		return n.Operand.any(c, theValue, func(value item.Value) bool {
			order, sameType := n.Operand.compare(value, n.Constant)
			return sameType && n.Operator.accepts(order)
		})
	case n.Operand.Size: // a number has no parts
		return No
	case n.Operator == StartsWith:
		return n.Operand.any(c, theValue, n.Constant.begins)
	case n.Constant.Type == item.NULL: // which is what an excluded element becomes
		return n.Operand.any(c, allMembers, n.Constant.isPartOf)
	}
	return n.Operand.any(c, oneMember, n.Constant.isPartOf)
}

// Test implements Condition.
func (n Pair) Test(c *Candidate) Verdict {
	others, certain := n.Right.constants(c)
	verdict := No
	if !certain {
		verdict = Unknown
	}
	for _, other := range others {
		if n.Operator == Equal || n.Operator == Includes || other.HasOrder() {
			verdict = max(verdict, Comparison{Operand: n.Left, Operator: n.Operator, Constant: other}.Test(c))
		}
	}
	return verdict
}

// Test implements Condition.
func (n Between) Test(c *Candidate) Verdict {
	return n.Operand.any(c, theValue, func(value item.Value) bool {
		low, likeLow := n.Operand.compare(value, n.Low)
		high, likeHigh := n.Operand.compare(value, n.High)
		return likeLow && likeHigh && low >= 0 && high <= 0
	})
}

func (o Operator) accepts(order int) bool {
	switch o {
	case Equal:
		return order == 0
	case Less:
		return order < 0
	case LessOrEqual:
		return order <= 0
	case Greater:
		return order > 0
	case GreaterOrEqual:
		return order >= 0
	default:
		return false
	}
}

// any reports whether a value that the operand looks at passes a test.
func (o Operand) any(c *Candidate, reach reach, test func(item.Value) bool) Verdict {
	switch {
	case o.Given != nil:
		return verdictOf(test(o.Given))
	case o.Size:
		return c.anyAt(o.Path, allMembers, test)
	}
	return c.anyAt(o.Path, reach, test)
}

func (o Operand) compare(value item.Value, constant Constant) (order int, sameType bool) {
	if !o.Size {
		return compare(value, constant)
	}
	size, hasSize := sizeOf(value)
	if !hasSize || constant.Type != item.N {
		return 0, false
	}
	var digits [20]byte
	return compareText(strconv.AppendInt(digits[:0], int64(size), 10), constant)
}

// constants copies the operand's values, and reports whether the item had no others.
func (o Operand) constants(c *Candidate) (all []Constant, certain bool) {
	certain = true
	verdict := o.any(c, theValue, func(value item.Value) bool {
		if o.Size {
			if size, hasSize := sizeOf(value); hasSize {
				all = append(all, Constant{Type: item.N, Text: strconv.Itoa(size)})
			}
		} else if constant := ConstantOf(value); constant.HasMembers() && o.Path.meets(c.item().Excluded, anyDepth) {
			certain = false
		} else {
			all = append(all, constant)
		}
		return false
	})
	return all, certain && verdict == No
}

// ConstantOf copies a value.
func ConstantOf(value item.Value) Constant {
	constant := Constant{Type: value.Type(), Name: string(value.Name())}
	if !constant.HasMembers() {
		constant.Text = string(value.Text())
	}
	for member := range value.Members() {
		constant.Members = append(constant.Members, ConstantOf(member))
	}
	return constant
}

// HasMembers reports whether the constant is a list, a map or a set, even an empty one.
func (k Constant) HasMembers() bool { return k.Type == item.L || k.Type == item.M || k.Type.IsSet() }

// HasOrder reports whether the constant can be less or greater than another.
func (k Constant) HasOrder() bool { return k.Type == item.S || k.Type == item.N || k.Type == item.B }

// Compare orders two constants that have an order.
func (k Constant) Compare(other Constant) (order int, sameType bool) {
	if k.Type != other.Type {
		return 0, false
	}
	return compareText([]byte(k.Text), other)
}

// compare gives some order other than 0 for lists, maps and sets that differ.
func compare(value item.Value, constant Constant) (order int, sameType bool) {
	switch {
	case value.Type() != constant.Type:
		return 0, false
	case !constant.HasMembers():
		return compareText(value.Text(), constant)
	case constant.hasMembersOf(value):
		return 0, true
	}
	return 1, true
}

// compareText compares the text of a scalar with a constant of its type.
func compareText(text []byte, constant Constant) (order int, valid bool) {
	switch constant.Type {
	case item.N:
		n, inRange := item.ParseNumber(text) // JSON in a string can hold numbers that DynamoDB cannot
		other, otherInRange := item.ParseNumber([]byte(constant.Text))
		return n.Compare(other), inRange && otherInRange
	case item.B:
		raw, err := base64.StdEncoding.AppendDecode(nil, text)
		other, otherErr := base64.StdEncoding.DecodeString(constant.Text)
		return bytes.Compare(raw, other), err == nil && otherErr == nil
	default:
		return bytes.Compare(text, []byte(constant.Text)), true
	}
}

func (k Constant) equals(value item.Value) bool {
	order, sameType := compare(value, k)
	return sameType && order == 0
}

// begins reports whether a string or a binary has the constant as a prefix.
func (k Constant) begins(value item.Value) bool { return k.searches(value, bytes.HasPrefix) }

// isPartOf reports whether a string or a binary has the constant within it, or a list or a set as a member.
func (k Constant) isPartOf(value item.Value) bool {
	if kind := value.Type(); kind == item.L || kind.IsSet() {
		return k.isIn(value)
	}
	return k.searches(value, bytes.Contains)
}

// searches looks for the constant's bytes in those of a string or a binary of its type.
func (k Constant) searches(value item.Value, has func(whole, part []byte) bool) bool {
	if value.Type() != k.Type {
		return false
	}
	if k.Type == item.B {
		whole, err := base64.StdEncoding.AppendDecode(nil, value.Text())
		part, partErr := base64.StdEncoding.DecodeString(k.Text)
		return err == nil && partErr == nil && has(whole, part)
	}
	return k.Type == item.S && has(value.Text(), []byte(k.Text))
}

// isIn reports whether the constant equals a member of a list or a set.
func (k Constant) isIn(value item.Value) bool {
	for member := range value.Members() {
		if k.equals(member) {
			return true
		}
	}
	return false
}

// hasMembersOf reports whether a value of the constant's type has just its members. Only a list's order counts.
func (k Constant) hasMembersOf(value item.Value) bool {
	members := slices.Collect(value.Members())
	if k.Type == item.L {
		return slices.EqualFunc(k.Members, members, Constant.equals)
	}
	lacks := func(member Constant) bool {
		if k.Type == item.M {
			return !member.equals(value.Member(member.Name))
		}
		return !member.isIn(value)
	}
	return len(members) == len(k.Members) && !slices.ContainsFunc(k.Members, lacks)
}

func sizeOf(value item.Value) (size int, hasSize bool) {
	switch kind := value.Type(); {
	case kind == item.S:
		for _, r := range string(value.Text()) {
			size += utf16.RuneLen(r)
		}
		return size, true
	case kind == item.B:
		return len(bytes.TrimRight(value.Text(), "=")) * 3 / 4, true
	case kind == item.M || kind == item.L || kind.IsSet():
		for range value.Members() {
			size++
		}
		return size, true
	}
	return 0, false
}
