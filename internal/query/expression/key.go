package expression

import (
	"cmp"
	"slices"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

// KeyCondition picks a partition, and perhaps some of its sort keys. Its constants have the types of the
// table's keys. Their Text is a string as it is, a number as a plain decimal, or a binary in standard base64.
type KeyCondition struct {
	Partition query.Constant
	// Low and High are nil where the range is open. An equal sort key is both.
	Low, High *Bound
	// Prefix is that of begins_with, and excludes Low and High.
	Prefix *query.Constant

	sort *keyTest
}

// Bound is an end of a range of sort keys.
type Bound struct {
	Value    query.Constant
	Included bool
}

// AcceptsSortKey reports whether a value of the sort key meets the condition.
func (k KeyCondition) AcceptsSortKey(value item.Value) bool {
	if k.sort == nil {
		return true
	}
	test := node{operator: k.sort.operator, operands: append([]*node{{value: value}}, k.sort.values...)}
	return value != nil && holds(query.And{test.condition()}, nil)
}

// keyTest is a test of one key attribute, which stands on the left of the operator.
type keyTest struct {
	operator string
	values   []*node
}

// keyTests are those of a key condition, by the name of their attribute.
type keyTests map[string]*keyTest

func (tests keyTests) add(n *node) error {
	const invalid = "Invalid condition in KeyConditionExpression: "
	if n.operator == opAnd {
		return cmp.Or(tests.add(n.operands[0]), tests.add(n.operands[1]))
	}
	mirrored := string(query.Operator(n.operator).Mirrored())
	if mirrored == "" && n.operator != opBetween && n.operator != opBeginsWith {
		return errorf("Invalid operator used in KeyConditionExpression: %s", n.operator)
	}
	if slices.ContainsFunc(n.operands, func(operand *node) bool { return operand.operator == opSize }) {
		return Error("KeyConditionExpressions cannot contain nested operations")
	}
	key := n.operands[0].path
	test := &keyTest{operator: n.operator, values: n.operands[1:]}
	if key == nil {
		key = n.operands[1].path
		test = &keyTest{operator: mirrored, values: n.operands[:1]}
	}
	switch {
	case test.operator == "":
		return errorf(invalid+"%s operator must have the key attribute as its first operand", n.operator)
	case key == nil:
		return Error(invalid + "No key attribute specified")
	case len(key) > 1:
		return Error("KeyConditionExpressions cannot have conditions on nested attributes")
	case slices.ContainsFunc(test.values, func(value *node) bool { return value.path != nil }):
		return Error(invalid + "Multiple attribute names used in one condition")
	case tests[key[0].Name] != nil:
		return Error("KeyConditionExpressions must only contain one condition per key")
	}
	tests[key[0].Name] = test
	return nil
}

func keyConditionOf(root *node, keys format.Keys) (KeyCondition, error) {
	const missed = "Query condition missed key schema element: %s"
	tests := keyTests{}
	if err := tests.add(root); err != nil {
		return KeyCondition{}, err
	}
	partition := tests[keys.Partition.Name]
	sort := tests[keys.Sort.Name]
	switch {
	case len(tests) > 2:
		return KeyCondition{}, Error("Conditions can be of length 1 or 2 only")
	case len(tests) == 2 && keys.Sort.Name == "", partition != nil && partition.operator != "=":
		return KeyCondition{}, Error("Query key condition not supported")
	case partition == nil:
		return KeyCondition{}, errorf(missed, keys.Partition.Name)
	case len(tests) == 2 && sort == nil:
		return KeyCondition{}, errorf(missed, keys.Sort.Name)
	}
	condition := KeyCondition{Partition: partition.values[0].constant}
	if sort == nil {
		return condition, partition.check(keys.Partition)
	}
	condition.narrow(sort)
	return condition, cmp.Or(partition.check(keys.Partition), sort.check(keys.Sort))
}

func (t *keyTest) check(key format.Key) error {
	for _, value := range t.values {
		if value.constant.Type != key.Type {
			return Error(invalidParameter + "Condition parameter type does not match schema type")
		}
		if value.constant.Text == "" {
			kind := map[item.Type]string{item.S: "string", item.B: "binary"}[key.Type]
			return errorf("One or more parameter values are not valid. The AttributeValue for a key attribute "+
				"cannot contain an empty %s value. Key: %s", kind, key.Name)
		}
	}
	return nil
}

func (k *KeyCondition) narrow(sort *keyTest) {
	k.sort = sort
	first := sort.values[0].constant
	last := sort.values[len(sort.values)-1].constant
	switch sort.operator {
	case opBeginsWith:
		k.Prefix = &first
	case "<", "<=":
		k.High = &Bound{Value: first, Included: sort.operator == "<="}
	case ">", ">=":
		k.Low = &Bound{Value: first, Included: sort.operator == ">="}
	default:
		k.Low = &Bound{Value: first, Included: true}
		k.High = &Bound{Value: last, Included: true}
	}
}
