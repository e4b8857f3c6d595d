package expression

import (
	"slices"

	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

// The operators and functions that are no query.Operator, as DynamoDB's messages name them.
const (
	opAnd       = "AND"
	opOr        = "OR"
	opNot       = "NOT"
	opBetween   = "BETWEEN"
	opIn        = "IN"
	opNotEqual  = "<>"
	opExists    = "attribute_exists"
	opNotExists = "attribute_not_exists"
	opType      = "attribute_type"
	opSize      = "size"
)

const (
	opBeginsWith = string(query.StartsWith)
	opContains   = string(query.Includes)
)

// arity has the functions, and how many arguments each takes.
var arity = map[string]int{opExists: 1, opNotExists: 1, opType: 2, opSize: 1, opBeginsWith: 2, opContains: 2}

// node is an operator with its operands, or a path, or a value.
type node struct {
	operator string
	operands []*node
	path     query.Path
	value    item.Value
	constant query.Constant // the same value

	inParentheses bool
	end           int // where the next token starts
}

// condition turns a node that has passed its checks into the tree.
func (n *node) condition() query.Condition {
	first := n.operands[0]
	last := n.operands[len(n.operands)-1]
	switch n.operator {
	case opAnd:
		return query.And{first.condition(), last.condition()}
	case opOr:
		return query.Or{first.condition(), last.condition()}
	case opNot:
		return query.Not{Condition: first.condition()}
	case opExists:
		return query.Exists{Path: first.path}
	case opNotExists:
		return query.Not{Condition: query.Exists{Path: first.path}}
	case opType:
		return query.HasType{Path: first.path, Type: item.ParseType(last.constant.Text)}
	case opNotEqual:
		return query.Not{Condition: first.compare(query.Equal, last)}
	case opBetween:
		return query.And{first.compare(query.GreaterOrEqual, n.operands[1]), first.compare(query.LessOrEqual, last)}
	case opIn:
		var choices query.Or
		for _, choice := range n.operands[1:] {
			choices = append(choices, first.compare(query.Equal, choice))
		}
		return choices
	}
	return first.compare(query.Operator(n.operator), last)
}

func (n *node) compare(operator query.Operator, other *node) query.Condition {
	if other.value != nil {
		return query.Comparison{Operand: n.operand(), Operator: operator, Constant: other.constant}
	}
	return query.Pair{Left: n.operand(), Operator: operator, Right: other.operand()}
}

func (n *node) operand() query.Operand {
	if n.operator == opSize {
		of := n.operands[0]
		return query.Operand{Path: of.path, Given: of.value, Size: true}
	}
	return query.Operand{Path: n.path, Given: n.value}
}

func (n *node) isOperand() bool { return n.operator == "" || n.operator == opSize }

func (r *reader) checkCall(function string, arguments int) {
	switch wanted, known := arity[function]; {
	case !known:
		r.fail("Invalid function name; function: %s", function)
	case arguments != wanted:
		r.fail("Incorrect number of operands for operator or function; "+
			"operator or function: %s, number of operands: %d", function, arguments)
	}
}

func (r *reader) checkIsCondition(n *node) {
	if n.isOperand() {
		r.failMisplaced(n)
	}
}

func (r *reader) failMisplaced(n *node) {
	if _, isFunction := arity[n.operator]; isFunction {
		r.fail("The function is not allowed to be used this way in an expression; function: %s", n.operator)
	} else {
		r.failAt(n.end)
	}
}

// check refuses the operands that DynamoDB refuses before it has seen an item.
func (r *reader) check(n *node) {
	if n.operator == opAnd || n.operator == opOr || n.operator == opNot {
		for _, operand := range n.operands {
			r.checkIsCondition(operand)
		}
		return
	}
	first := n.operands[0]
	for i, operand := range n.operands {
		if !operand.isOperand() {
			r.failMisplaced(operand)
		}
		if i > 0 && first.path != nil && slices.Equal(first.path, operand.path) {
			r.fail("The first operand must be distinct from the remaining operands for this operator or function; "+
				"operator: %s, first operand: %s", n.operator, quotePath(first.path))
		}
	}
	switch n.operator {
	case "<", "<=", ">", ">=":
		r.checkTypes(n, item.S, item.N, item.B)
	case opBetween:
		r.checkTypes(n, item.S, item.N, item.B)
		r.checkBounds(n.operands[1], n.operands[2])
	case opBeginsWith:
		r.checkTypes(n, item.S, item.B)
	case opSize:
		r.checkTypes(n, item.S, item.B, item.M, item.L, item.SS, item.NS, item.BS)
	case opIn:
		if count := len(n.operands) - 1; count > maxInOperands {
			r.fail("The IN operator is provided with too many operands; number of operands: %d", count)
		}
	case opExists, opNotExists:
		r.checkHasPath(n)
	case opType:
		r.checkHasPath(n)
		r.checkTypes(n, item.S)
		r.checkTypeName(n.operands[1])
	}
}

const wrongType = "Incorrect operand type for operator or function; operator or function: %s, operand type: %s"

func (r *reader) checkTypes(n *node, allowed ...item.Type) {
	for _, operand := range n.operands {
		kind := operand.value.Type()
		if operand.operator == opSize {
			kind = item.N
		}
		if operand.path == nil && !slices.Contains(allowed, kind) {
			r.fail(wrongType, n.operator, kind)
		}
	}
}

func (r *reader) checkHasPath(n *node) {
	if n.operands[0].path == nil {
		r.fail("Operator or function requires a document path; operator or function: %s", n.operator)
	}
}

func (r *reader) checkTypeName(name *node) {
	if name.value == nil {
		r.fail(wrongType, opType, "{NS,SS,L,BS,N,M,B,BOOL,NULL,S}")
	} else if item.ParseType(name.constant.Text) == item.Absent {
		r.fail("Invalid attribute type name found; type: %s, valid types: {B,NULL,SS,BOOL,L,BS,N,NS,S,M}",
			name.constant.Text)
	}
}

func (r *reader) checkBounds(low, high *node) {
	order, sameType := low.constant.Compare(high.constant)
	if low.value == nil || high.value == nil || sameType && order <= 0 {
		return
	}
	need := "same data type for lower and upper bounds"
	if sameType {
		need = "upper bound to be greater than or equal to lower bound"
	}
	r.fail("The BETWEEN operator requires %s; lower bound operand: AttributeValue: {%s:%s}, "+
		"upper bound operand: AttributeValue: {%s:%s}",
		need, low.constant.Type, low.constant.Text, high.constant.Type, high.constant.Text)
}
