package expression

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

// placeholders are what #names and :values stand for, in all expressions of a request.
type placeholders struct {
	names  map[string]string
	values map[string]node
	used   map[string]bool
}

var (
	nameKey  = regexp.MustCompile(`^#\w+$`)
	valueKey = regexp.MustCompile(`^:\w+$`)
)

func newPlaceholders(request Request) (*placeholders, error) {
	names := request.ExpressionAttributeNames
	values := request.ExpressionAttributeValues
	hasCondition := request.KeyConditionExpression != nil || request.FilterExpression != nil
	switch {
	case names != nil && !hasCondition && request.ProjectionExpression == nil:
		return nil, Error("ExpressionAttributeNames can only be specified when using expressions")
	case values != nil && !hasCondition:
		return nil, Error("ExpressionAttributeValues can only be specified when using expressions: " +
			"FilterExpression and KeyConditionExpression are null")
	case names != nil && len(names) == 0:
		return nil, Error("ExpressionAttributeNames must not be empty")
	}
	for _, key := range slices.Sorted(maps.Keys(names)) {
		if !nameKey.MatchString(key) {
			return nil, errorf(`ExpressionAttributeNames contains invalid key: Syntax error; key: "%s"`, key)
		}
		if names[key] == "" {
			return nil, errorf("ExpressionAttributeNames contains invalid value: Empty attribute name for key %s", key)
		}
	}
	given := &placeholders{names: names, values: map[string]node{}, used: map[string]bool{}}
	for value := range values.Members() {
		key := string(value.Name())
		if !valueKey.MatchString(key) {
			return nil, errorf(`ExpressionAttributeValues contains invalid key: Syntax error; key: "%s"`, key)
		}
		if err := CheckValue(value); err != nil {
			return nil, errorf("ExpressionAttributeValues contains invalid value: %v for key %s", err, key)
		}
		constant := query.ConstantOf(value)
		constant.Name = ""
		if constant.Type == item.N {
			constant.Text = string(value.AppendCanonical(nil))
		}
		given.values[key] = node{value: value, constant: constant}
	}
	if values != nil && len(given.values) == 0 {
		return nil, Error("ExpressionAttributeValues must not be empty")
	}
	return given, nil
}

func (p *placeholders) checkUsed() error {
	const text = "Value provided in %s unused in expressions: keys: {%s}"
	isUsed := func(key string) bool { return p.used[key] }
	if unused := slices.DeleteFunc(slices.Sorted(maps.Keys(p.names)), isUsed); len(unused) > 0 {
		return errorf(text, "ExpressionAttributeNames", strings.Join(unused, ", "))
	}
	if unused := slices.DeleteFunc(slices.Sorted(maps.Keys(p.values)), isUsed); len(unused) > 0 {
		return errorf(text, "ExpressionAttributeValues", strings.Join(unused, ", "))
	}
	return nil
}

const invalidParameter = "One or more parameter values were invalid: "

// CheckValue refuses a value that package item decodes and DynamoDB does not take. Its error is an Error.
func CheckValue(value item.Value) error {
	if value.Type() == item.N {
		return checkNumber(value)
	}
	for member := range value.Members() {
		if err := CheckValue(member); err != nil {
			return err
		}
	}
	if value.Type().IsSet() {
		return checkSet(value)
	}
	return nil
}

func checkNumber(value item.Value) error {
	const maxDigits, maxWhole, maxZerosAfterPoint = 38, 126, 129
	switch number, isNumber := value.Number(); {
	case !isNumber:
		return errorf("The parameter cannot be converted to a numeric value: %s", value.Text())
	case number.Whole() > maxWhole:
		return Error("Number overflow. Attempting to store a number with magnitude larger than supported range")
	case number.Scale()-number.Digits() > maxZerosAfterPoint:
		return Error("Number underflow. Attempting to store a number with magnitude smaller than supported range")
	case number.Digits() > maxDigits:
		return Error("Attempting to store more than 38 significant digits in a Number")
	}
	return nil
}

var emptySet = map[item.Type]string{
	item.SS: "An string set  may not be empty",
	item.NS: "An number set  may not be empty",
	item.BS: "Binary sets should not be empty",
}

func checkSet(set item.Value) error {
	var members []string
	for member := range set.Members() {
		members = append(members, string(member.AppendCanonical(nil)))
	}
	switch distinct := slices.Compact(slices.Sorted(slices.Values(members))); {
	case len(members) == 0:
		return Error(invalidParameter + emptySet[set.Type()])
	case len(distinct) == len(members):
		return nil
	case set.Type() == item.NS:
		return Error("Input collection contains duplicates")
	case set.Type() == item.BS:
		return errorf(invalidParameter+"Input collection [%s]of type BS contains duplicates.",
			strings.Join(members, ", "))
	}
	return errorf(invalidParameter+"Input collection [%s] contains duplicates.", strings.Join(members, ", "))
}
