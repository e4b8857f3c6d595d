package partiql

import (
	"cmp"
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
	if not {
		return query.Not{Condition: condition}
	}
	return condition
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
	case f.Reversed != nil:
		operand, err := f.Reversed.Operand.operand()
		if err != nil {
			return nil, err
		}
		mirrored := map[string]string{"<": ">", "<=": ">=", ">": "<", ">=": "<="}
		return comparison(operand, cmp.Or(mirrored[f.Reversed.Operator], f.Reversed.Operator), &f.Reversed.Constant)
	}
	operand, err := f.Predicate.Operand.operand()
	if err != nil {
		return nil, err
	}
	return f.Predicate.Test.condition(operand)
}

func (t *test) condition(operand query.Operand) (query.Condition, error) {
	switch {
	case t.Constant != nil:
		return comparison(operand, t.Operator, t.Constant)
	case t.Is != "" && operand.Size:
		return nil, mistakeAt(t.Pos, "IS tests an attribute, and not its size")
	case strings.EqualFold(t.Is, "MISSING"):
		return negatedIf(!t.IsNot, query.Exists{Path: operand.Path}), nil
	case t.Is != "":
		return negatedIf(t.IsNot, query.HasType{Path: operand.Path, Type: item.NULL}), nil
	case t.Between != nil:
		between, err := between(operand, &t.Between[0], &t.Between[1])
		return negatedIf(t.Not, between), err
	}
	var choices query.Or
	for i := range t.In {
		choice, err := comparison(operand, "=", &t.In[i])
		if err != nil {
			return nil, err
		}
		choices = append(choices, choice)
	}
	return negatedIf(t.Not, only(choices)), nil
}

func comparison(operand query.Operand, symbol string, c *constant) (query.Condition, error) {
	operator := query.Operator(strings.Replace(symbol, "!=", "<>", 1))
	value, err := c.ordered()
	if operator == query.Equal || operator == query.NotEqual {
		value, err = c.constant()
	}
	return query.Comparison{Operand: operand, Operator: operator, Constant: value}, err
}

func between(operand query.Operand, from, to *constant) (query.Condition, error) {
	low, err := from.ordered()
	if err != nil {
		return nil, err
	}
	high, err := to.ordered()
	if err == nil && low.Type != high.Type {
		err = mistakeAt(to.Pos, "the ends of BETWEEN must both be strings, or both be numbers")
	}
	return query.Between{Operand: operand, Low: low, High: high}, err
}

func (c *call) condition() (query.Condition, error) {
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
		return query.BeginsWith{Path: path, Prefix: argument.Text}, nil
	case function == "contains" && c.Argument != nil:
		return query.Contains{Path: path, Constant: argument}, nil
	case function == "attribute_type" && argument.Type == item.S && item.ParseType(argument.Text) != item.Absent:
		return query.HasType{Path: path, Type: item.ParseType(argument.Text)}, nil
	}
	return nil, mistakeAt(c.Pos, "the functions are begins_with(path, 'prefix'), contains(path, value), "+
		"attribute_type(path, 'SS'), exists(path) and size(path)")
}

func (o *operand) operand() (query.Operand, error) {
	path, err := cmp.Or(o.Size, o.Path).path()
	return query.Operand{Path: path, Size: o.Size != nil}, err
}

func (p *path) path() (query.Path, error) {
	steps := query.Path{{Name: p.First.text()}}
	for _, s := range p.Steps {
		switch {
		case s.Name != nil:
			steps = append(steps, query.Step{Name: s.Name.text()})
		case s.String != "":
			steps = append(steps, query.Step{Name: unquote(s.String)})
		case s.Any:
			steps = append(steps, query.Step{Kind: query.AnyElement})
		default:
			index, err := strconv.ParseUint(s.Index, 10, 31)
			if err != nil {
				return nil, mistakeAt(s.Pos, "a position in a list is a whole number from 0, or * for any")
			}
			steps = append(steps, query.Step{Kind: query.ByIndex, Index: int(index)})
		}
		if len(steps) > MaxDepth {
			return nil, mistakeAt(s.Pos, "the path has more than %d steps", MaxDepth)
		}
	}
	return steps, nil
}

func (n *name) text() string {
	if n.Quoted != "" {
		return unquote(n.Quoted)
	}
	return n.Word
}

// unquote reads a token in either kind of quotes, within which that quote is doubled.
func unquote(token string) string {
	quote := token[:1]
	return strings.ReplaceAll(token[1:len(token)-1], quote+quote, quote)
}

func (c *constant) constant() (query.Constant, error) {
	if c.String != "" {
		return query.Constant{Type: item.S, Text: unquote(c.String)}, nil
	}
	if c.Number != "" {
		n, inRange := item.ParseNumber([]byte(c.Number))
		if !inRange {
			return query.Constant{}, mistakeAt(c.Pos, "this number is far out of DynamoDB's range")
		}
		return query.Constant{Type: item.N, Text: string(n.AppendPlain(nil))}, nil
	}
	switch word := strings.ToLower(c.Name.Word); word {
	case "true", "false":
		return query.Constant{Type: item.BOOL, Text: word}, nil
	case "null":
		return query.Constant{Type: item.NULL, Text: word}, nil
	}
	return query.Constant{}, mistakeAt(c.Pos, "a value is needed here: put a string in 'single quotes'")
}

// ordered is constant for a test that needs an order.
func (c *constant) ordered() (query.Constant, error) {
	value, err := c.constant()
	if err == nil && value.Type != item.S && value.Type != item.N {
		err = mistakeAt(c.Pos, "only strings and numbers have an order: test this with = or <>")
	}
	return value, err
}
