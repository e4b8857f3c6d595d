package partiql

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

func (d *disjunction) condition() (query.Condition, error) {
	var terms query.Or
	for _, term := range d.Terms {
		var factors query.And
		for _, factor := range term.Factors {
			condition, err := factor.condition()
			if err != nil {
				return nil, err
			}
			factors = append(factors, condition)
		}
		terms = append(terms, only(factors))
	}
	return only(terms), nil
}

// only leaves out an And or an Or around a single condition.
func only[List interface {
	~[]query.Condition
	query.Condition
}](conditions List) query.Condition {
	if len(conditions) == 1 {
		return conditions[0]
	}
	return conditions
}

func negatedIf(not bool, condition query.Condition) query.Condition {
	if !not {
		return condition
	}
	if negated, isNegated := condition.(query.Not); isNegated {
		return negated.Condition
	}
	return query.Not{Condition: condition}
}

func (f *factor) condition() (query.Condition, error) {
	switch {
	case f.Not != nil:
		condition, err := f.Not.condition()
		return query.Not{Condition: condition}, err
	case f.Group != nil:
		return f.Group.condition()
	case f.Call != nil:
		return f.Call.condition()
	}
	return f.Predicate.Test.condition(&f.Predicate.Operand)
}

func (t *test) condition(left *operand) (query.Condition, error) {
	switch {
	case t.Other != nil:
		return comparison(left, t.Operator, t.Other)
	case t.Is != "":
		is, err := t.is(left)
		return negatedIf(t.IsNot, is), err
	case t.Between != nil:
		between, err := between(left, &t.Between[0], &t.Between[1])
		return negatedIf(t.Not, between), err
	}
	var choices query.Or
	for i := range t.In {
		choice, err := comparison(left, "=", &t.In[i])
		if err != nil {
			return nil, err
		}
		choices = append(choices, choice)
	}
	return negatedIf(t.Not, only(choices)), nil
}

// typeNames are the words after IS, in PartiQL's terms and in DynamoDB's.
var typeNames = map[string]item.Type{
	"NULL": item.NULL, "BOOL": item.BOOL, "BOOLEAN": item.BOOL, "STRING": item.S,
	"NUMBER": item.N, "NUMERIC": item.N, "DECIMAL": item.N, "BINARY": item.B, "BLOB": item.B,
	"LIST": item.L, "MAP": item.M, "TUPLE": item.M, "STRUCT": item.M,
}

func (t *test) is(left *operand) (query.Condition, error) {
	if left.Path == nil {
		return nil, mistakeAt(t.Pos, "IS tests an attribute, and not a size or a value")
	}
	path, err := left.Path.path()
	if err != nil {
		return nil, err
	}
	word := strings.ToUpper(t.Is)
	if word == "MISSING" {
		return query.Not{Condition: query.Exists{Path: path}}, nil
	}
	kind, known := typeNames[word]
	if !known {
		return nil, mistakeAt(t.Pos, "IS takes MISSING, NULL, BOOL, STRING, NUMBER, BINARY, LIST or MAP. "+
			"For a set there is attribute_type(path, 'SS')")
	}
	return query.HasType{Path: path, Type: kind}, nil
}

func comparison(left *operand, symbol string, right *operand) (query.Condition, error) {
	switch {
	case symbol == "<>" || symbol == "!=":
		equal, err := comparison(left, "=", right)
		return query.Not{Condition: equal}, err
	case left.isConstant() && right.isConstant():
		return nil, mistakeAt(left.Pos, "this compares two values: write an attribute's name bare, "+
			`or in "double quotes"`)
	case left.isConstant():
		return comparison(right, string(query.Operator(symbol).Mirrored()), left)
	}
	operator := query.Operator(symbol)
	subject, err := left.operand()
	if err != nil {
		return nil, err
	}
	if !right.isConstant() {
		other, err := right.operand()
		return query.Pair{Left: subject, Operator: operator, Right: other}, err
	}
	value, err := right.ordered()
	if operator == query.Equal {
		value, err = right.constant()
	}
	return query.Comparison{Operand: subject, Operator: operator, Constant: value}, err
}

func between(left, from, to *operand) (query.Condition, error) {
	if left.isConstant() || !from.isConstant() || !to.isConstant() {
		above, lowErr := comparison(left, ">=", from)
		below, highErr := comparison(left, "<=", to)
		return query.And{above, below}, cmp.Or(lowErr, highErr)
	}
	subject, err := left.operand()
	low, lowErr := from.ordered()
	high, highErr := to.ordered()
	if err := cmp.Or(err, lowErr, highErr); err != nil {
		return nil, err
	}
	switch order, sameType := low.Compare(high); {
	case !sameType:
		return nil, mistakeAt(to.Pos, "the ends of BETWEEN must both be strings, or both be numbers")
	case order > 0:
		return nil, mistakeAt(from.Pos, "the ends of BETWEEN are reversed: give the lower one first")
	}
	return query.Between{Operand: subject, Low: low, High: high}, nil
}

func (c *call) condition() (query.Condition, error) {
	condition, err := c.function()
	isFalse := strings.EqualFold(c.Truth, "FALSE")
	differs := c.Operator == "<>" || c.Operator == "!="
	return negatedIf(isFalse != differs, condition), err
}

func (c *call) function() (query.Condition, error) {
	path, err := c.Path.path()
	if err != nil {
		return nil, err
	}
	function := strings.ToLower(c.Name)
	if c.Argument == nil && (function == "exists" || function == "attribute_exists") {
		return query.Exists{Path: path}, nil
	}
	if c.Argument == nil && (function == "missing" || function == "attribute_not_exists") {
		return query.Not{Condition: query.Exists{Path: path}}, nil
	}
	var argument query.Constant
	if c.Argument != nil {
		argument, err = c.Argument.constant()
		if err != nil {
			return nil, err
		}
	}
	switch {
	case function == "begins_with" && argument.Type == item.S:
		return query.Comparison{Operand: query.Operand{Path: path}, Operator: query.StartsWith, Constant: argument}, nil
	case function == "contains" && c.Argument != nil:
		return query.Comparison{Operand: query.Operand{Path: path}, Operator: query.Includes, Constant: argument}, nil
	case function == "attribute_type" && argument.Type == item.S && item.ParseType(argument.Text) != item.Absent:
		return query.HasType{Path: path, Type: item.ParseType(argument.Text)}, nil
	}
	return nil, mistakeAt(c.Pos, "the functions are begins_with(path, 'prefix'), contains(path, value), "+
		"attribute_type(path, 'SS'), exists(path) and size(path)")
}

func (o *operand) isConstant() bool { return o.Size == nil && o.Path == nil }

func (o *operand) operand() (query.Operand, error) {
	path, err := cmp.Or(o.Size, o.Path).path()
	return query.Operand{Path: path, Size: o.Size != nil}, err
}

func (p *path) path() (query.Path, error) {
	first, _ := item.ReadStep("." + p.First)
	steps := query.Path{{Name: first.Name}}
	for _, s := range p.Steps {
		next, isStep := s.step()
		if !isStep {
			return nil, mistakeAt(s.Pos, "a position in a list is a whole number from 0, or * for any")
		}
		steps = append(steps, next)
		if len(steps) > MaxDepth {
			return nil, mistakeAt(s.Pos, "the path has more than %d steps", MaxDepth)
		}
	}
	return steps, nil
}

func (s *step) step() (_ query.Step, isStep bool) {
	spelled, _ := item.ReadStep(s.Text)
	index, err := strconv.ParseUint(spelled.Name, 10, 31)
	switch {
	case spelled.Form == item.Quoted:
		return query.Step{Name: spelled.Name}, true
	case spelled.Name == "*":
		return query.Step{Kind: query.AnyElement}, true
	case spelled.Form == item.Bracketed:
		return query.Step{Kind: query.ByIndex, Index: int(index)}, err == nil
	case err == nil && strconv.FormatUint(index, 10) == spelled.Name:
		return query.Step{Kind: query.ByIndex, Index: int(index), Name: spelled.Name}, true
	}
	return query.Step{Name: spelled.Name}, spelled.Name != ""
}

// unquote reads a token in either kind of quotes, within which that quote is doubled.
func unquote(token string) string {
	quote := token[:1]
	return strings.ReplaceAll(token[1:len(token)-1], quote+quote, quote)
}

func (o *operand) constant() (query.Constant, error) {
	switch {
	case o.String != "":
		return query.Constant{Type: item.S, Text: unquote(o.String)}, nil
	case o.Number != "":
		n, inRange := item.ParseNumber([]byte(o.Number))
		if !inRange {
			return query.Constant{}, mistakeAt(o.Pos, "this number is far out of DynamoDB's range")
		}
		return query.Constant{Type: item.N, Text: string(n.AppendPlain(nil))}, nil
	case strings.EqualFold(o.Word, "NULL"):
		return query.Constant{Type: item.NULL, Text: "null"}, nil
	case o.Word != "":
		return query.Constant{Type: item.BOOL, Text: strings.ToLower(o.Word)}, nil
	case o.IsList:
		elements, err := constants(o.List)
		return query.Constant{Type: item.L, Members: elements}, err
	case o.IsMap:
		return mapOf(o.Map)
	case o.Set != nil:
		return setOf(o.Set)
	}
	return query.Constant{}, mistakeAt(o.Pos, "a value is needed here: put a string in 'single quotes'")
}

func constants(operands []operand) ([]query.Constant, error) {
	var all []query.Constant
	for _, o := range operands {
		value, err := o.constant()
		if err != nil {
			return nil, err
		}
		all = append(all, value)
	}
	return all, nil
}

func mapOf(members []member) (query.Constant, error) {
	whole := query.Constant{Type: item.M}
	named := map[string]bool{}
	for _, m := range members {
		value, err := m.Value.constant()
		if err != nil {
			return whole, err
		}
		value.Name = unquote(m.Name)
		if named[value.Name] {
			return whole, mistakeAt(m.Pos, "the map has this name twice")
		}
		named[value.Name] = true
		whole.Members = append(whole.Members, value)
	}
	return whole, nil
}

func setOf(operands []operand) (query.Constant, error) {
	members, err := constants(operands)
	if err != nil {
		return query.Constant{}, err
	}
	kind, isSet := map[item.Type]item.Type{item.S: item.SS, item.N: item.NS}[members[0].Type]
	for i, value := range members {
		if !isSet || value.Type != members[0].Type {
			return query.Constant{}, mistakeAt(operands[i].Pos, "a set holds only strings, or only numbers")
		}
		if slices.ContainsFunc(members[:i], func(earlier query.Constant) bool { return earlier.Text == value.Text }) {
			return query.Constant{}, mistakeAt(operands[i].Pos, "the set has this member twice")
		}
	}
	return query.Constant{Type: kind, Members: members}, nil
}

// ordered is constant for a test that needs an order.
func (o *operand) ordered() (query.Constant, error) {
	value, err := o.constant()
	if err == nil && !value.HasOrder() {
		err = mistakeAt(o.Pos, "only strings and numbers have an order: test this with = or <>")
	}
	return value, err
}
