//go:build e2e

package e2e

import (
	"encoding/base64"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// The items and requests of TestServeAgreesWithDynalite. They stay clear of what dynalite 4.0.0 does otherwise than
// DynamoDB's developer guide says. These functions of its db/index.js show it, and the parser's tests cover it:
//
//   - valsEqual compares lists and maps by identity, and contains finds only strings, numbers and binaries in a list.
//   - compare takes two missing attributes for equal, orders any type, and orders strings by UTF-16 and not by UTF-8.
//   - compare and contains read a binary as UTF-8.
//   - resolveArg gives an empty string no size, and counts UTF-16 units.
//   - mapPath takes [0] on a map for the name "0".
//
// Nor does dynalite check Select against the projection.

type dynamoRequest struct {
	operation string
	input     row
}

type requestMaker struct {
	*rand.Rand
	table   keyedTable
	padding int // the bytes that are added to each item
	made    int // items so far

	names, values row // the placeholders of the request in hand
}

func oneOf[T any](g *requestMaker, choices ...T) T { return choices[g.IntN(len(choices))] }

// Keys whose order as text, as floats or in base64 is not DynamoDB's.
var keyTexts = map[string][]string{
	"S": {
		"a", "ORDER#1", "it's \"%_\\", "ORDER#", "ORDER#10", "ORDER#2", "ORDER$", "A", "a ", "a\x00", "ab", "b",
		"10", "9", "é", "éa", "日本", "z", `{"a":1}`, strings.Repeat("k", 300), strings.Repeat("k", 300) + "2",
	},
	"N": {
		"10", "-1.5", "0", "1", "2", "9", "100", "-1", "-2", "-10", "-1.45", "0.5", "0.05", "-0.001", "1.5",
		"9007199254740992", "9007199254740993", "99999999999999999999999999999999999998",
		"99999999999999999999999999999999999999", "0.00000000000000000000000000000000000000001",
		"1000000000000000000000000000000000000000000000",
	},
	"B": {
		"\xff", "\x00", "a", "\x00\x00", "\x00\x01", "\x01", "\x7f", "\x80", "\xd0", "\xf8", "\xfb\xff", "\xfc", "\xfe",
		"\xfe\xff", "\xff\x00", "\xff\xff", "\xff\xff\xff", "ab", "abc", "abcd", "b",
	},
}

// UTF-8 and UTF-16 order these two differently. They are stored, but bound no range.
var highStrings = []string{"\uff5e", "\U0001f600"}

// Values that are few enough to meet each other.
var attributeTexts = map[string][]string{
	"S": {"a", "ab", "abc", "b", "B", "bc", "1", "10", "2", `{"a":1}`, "[1]", "true"},
	"N": {"0", "1", "2", "3", "10", "-1", "1.5", "9007199254740992", "9007199254740993"},
	"B": {"a", "ab", "b", "\x00", "\x00a", "\x7f", "1"},
}

func typedValue(kind, text string) row {
	if kind == "B" {
		text = base64.StdEncoding.EncodeToString([]byte(text))
	}
	return row{kind: text}
}

// partitions returns the partition keys that may have items.
func (g *requestMaker) partitions() []string {
	all := keyTexts[g.table.partitionType]
	switch {
	case g.table.sortType == "":
		return all
	case g.padding > 0:
		return all[:1]
	}
	return all[:3]
}

func (g *requestMaker) storedKeys() (keys []row) {
	sortKeys := keyTexts[g.table.sortType]
	switch g.table.sortType {
	case "":
		sortKeys = []string{""}
	case "S":
		sortKeys = slices.Concat(sortKeys, highStrings)
	}
	for _, partition := range g.partitions() {
		for _, sort := range sortKeys {
			keys = append(keys, g.table.keyOf(row{
				"pk": typedValue(g.table.partitionType, partition), "sk": typedValue(g.table.sortType, sort),
			}))
		}
	}
	return keys
}

func (g *requestMaker) item(key row) row {
	g.made++
	item := row{
		"version": row{"N": strconv.Itoa(g.made)}, "score": g.scalar("N"), "title": g.scalar("S"),
		"note": row{"S": oneOf(g, "", "<é&\u2028\U0001f600>", "\"\\\n\x00") + strings.Repeat("x", g.padding)},
	}
	for _, name := range []string{"a", "b", "status", "a.b"} {
		if g.IntN(5) > 0 {
			item[name] = g.value(2)
		}
	}
	maps.Copy(item, key)
	return item
}

func (g *requestMaker) scalarType() string { return oneOf(g, "S", "S", "N", "N", "B") }

func (g *requestMaker) scalar(kind string) row {
	return typedValue(kind, oneOf(g, attributeTexts[kind]...))
}

// value returns a value of any type, with lists and maps nested to that depth.
func (g *requestMaker) value(depth int) row {
	kind := g.scalarType()
	switch choice := g.IntN(8 + 4*depth); {
	case choice < 5:
		return g.scalar(kind)
	case choice == 5:
		return oneOf(g, row{"BOOL": true}, row{"BOOL": false}, row{"NULL": true})
	case choice < 8:
		var members []any
		for _, i := range g.Perm(3)[:1+g.IntN(3)] {
			members = append(members, typedValue(kind, attributeTexts[kind][i])[kind])
		}
		return row{kind + "S": members}
	case choice%2 == 0:
		elements := []row{}
		for range g.IntN(4) {
			elements = append(elements, g.value(depth-1))
		}
		return row{"L": elements}
	}
	fields := row{}
	for range g.IntN(4) {
		fields[oneOf(g, "a", "b", "status")] = g.value(depth - 1)
	}
	return row{"M": fields}
}

// keyValue spells some numbers otherwise than they are stored.
func (g *requestMaker) keyValue(kind string, texts []string) row {
	text := oneOf(g, texts...)
	if kind == "N" && !strings.Contains(text, ".") {
		text += oneOf(g, "", "", ".0", "0e-1")
	}
	return typedValue(kind, text)
}

func (g *requestMaker) partitionValue() row {
	if g.IntN(10) == 0 {
		return g.keyValue(g.table.partitionType, keyTexts[g.table.partitionType])
	}
	return g.keyValue(g.table.partitionType, g.partitions())
}

func (g *requestMaker) sortValue() row {
	return g.keyValue(g.table.sortType, keyTexts[g.table.sortType])
}

func (g *requestMaker) key() row {
	if g.table.sortType == "" {
		return row{"pk": g.partitionValue()}
	}
	return row{"pk": g.partitionValue(), "sk": g.sortValue()}
}

func (g *requestMaker) request() dynamoRequest {
	g.names, g.values = row{}, row{}
	switch g.IntN(10) {
	case 0, 1:
		return dynamoRequest{"GetItem", g.withOptions(row{"TableName": g.table.name, "Key": g.key()})}
	case 2:
		keys := g.storedKeys()
		g.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
		asked := g.withOptions(row{"Keys": keys[:1+g.IntN(len(keys))]})
		return dynamoRequest{"BatchGetItem", row{"RequestItems": row{g.table.name: asked}}}
	}
	condition := g.keyCondition()
	input := row{"TableName": g.table.name, "KeyConditionExpression": condition}
	if g.IntN(3) > 0 {
		input["FilterExpression"] = g.condition(g.IntN(3))
	}
	if g.IntN(3) == 0 {
		input["Limit"] = oneOf(g, 1, 3, 5, 8, 13, 100)
	}
	if g.IntN(2) == 0 {
		input["ScanIndexForward"] = g.IntN(4) == 0
	}
	// dynalite tests a start key with compare, and so takes one invalid byte of UTF-8 for any other.
	if g.IntN(12) == 0 && (g.table.sortType != "B" || !strings.Contains(condition, "begins_with")) {
		input["ExclusiveStartKey"] = g.key()
	}
	if g.IntN(5) == 0 {
		input["Select"] = oneOf(g, "COUNT", "COUNT", "ALL_ATTRIBUTES")
	}
	return dynamoRequest{"Query", g.withOptions(input)}
}

// withOptions adds what all three operations take.
func (g *requestMaker) withOptions(input row) row {
	if input["Select"] == nil && g.IntN(3) == 0 {
		var paths []string
		for _, name := range []string{"pk", "sk", "version", "a", "b", "status", "a.b"} {
			switch choice := g.IntN(4); {
			case choice == 0:
				paths = append(paths, g.name(name))
			case choice == 1 && !strings.HasSuffix(name, "k"):
				steps := oneOf(g, []string{"[2]", "[0]"}, []string{"[1].a", "[1].b"}, []string{".a[1]", ".b"})
				paths = append(paths, g.name(name)+steps[0], g.name(name)+steps[1])
			}
		}
		input["ProjectionExpression"] = strings.Join(append(paths, "absent"), oneOf(g, ",", ", "))
	}
	if g.IntN(5) == 0 {
		input["ConsistentRead"] = true
	}
	if len(g.names) > 0 {
		input["ExpressionAttributeNames"] = g.names
	}
	if len(g.values) > 0 {
		input["ExpressionAttributeValues"] = g.values
	}
	return input
}

// name returns an attribute's name or a placeholder for it.
func (g *requestMaker) name(name string) string {
	if !slices.Contains([]string{"status", "a.b", "0"}, name) && g.IntN(3) > 0 {
		return name
	}
	placeholder := "#" + strconv.Itoa(len(g.names))
	g.names[placeholder] = name
	return placeholder
}

func (g *requestMaker) constant(value row) string {
	placeholder := ":v" + strconv.Itoa(len(g.values))
	g.values[placeholder] = value
	return placeholder
}

func (g *requestMaker) keyword(word string) string {
	return oneOf(g, word, word, strings.ToLower(word))
}

func (g *requestMaker) ordering() string { return oneOf(g, " < ", " <= ", ">", ">=") }

func (g *requestMaker) keyCondition() string {
	partition := g.name("pk") + " = " + g.constant(g.partitionValue())
	if g.table.sortType == "" || g.IntN(2) == 0 {
		return partition
	}
	name, value := g.name("sk"), g.constant(g.sortValue())
	var sort string
	switch choice := g.IntN(8); {
	case choice == 0:
		sort = name + " = " + value
	case choice == 1:
		sort = value + g.ordering() + name
	case choice < 4:
		sort = name + " BETWEEN " + value + " AND " + g.constant(g.sortValue())
	case choice < 6 && g.table.sortType != "N":
		sort = "begins_with(" + name + ", " + value + ")"
	default:
		sort = name + g.ordering() + value
	}
	return fmt.Sprintf(oneOf(g, "%s AND %s", "%[2]s and %[1]s", "(%s) AND (%s)", "(%s AND %s)"), partition, sort)
}

func (g *requestMaker) path() string {
	steps := []string{g.name(oneOf(g, "a", "b", "status", "a.b"))}
	for range oneOf(g, 0, 0, 0, 1, 1, 2) {
		if g.IntN(2) == 0 {
			steps = append(steps, oneOf(g, "[0]", "[1]"))
		} else {
			steps = append(steps, "."+g.name(oneOf(g, "a", "b", "status", "0")))
		}
	}
	return strings.Join(steps, "")
}

func (g *requestMaker) condition(depth int) string {
	if depth == 0 {
		return g.predicate()
	}
	joined := g.condition(depth-1) + g.keyword(oneOf(g, " AND ", " OR ", " OR ")) + g.condition(g.IntN(depth))
	return oneOf(g, joined, "("+joined+")", g.keyword("NOT")+" ("+joined+")")
}

func (g *requestMaker) predicate() string {
	kind := g.scalarType()
	scalar := func() string { return g.constant(g.scalar(kind)) }
	equality := oneOf(g, " = ", " <> ")
	not := oneOf(g, "", "", "", "NOT ")
	switch g.IntN(12) {
	case 0:
		return not + g.path() + equality + g.constant(g.value(0))
	case 1:
		return not + g.path() + g.ordering() + scalar()
	case 2:
		return not + scalar() + g.ordering() + g.path()
	case 3:
		return not + g.path() + oneOf(g, equality, g.ordering()) + oneOf(g, "score", "title")
	case 4:
		return not + g.path() + g.keyword(" BETWEEN ") + scalar() + g.keyword(" AND ") + scalar()
	case 5:
		return not + g.path() + g.keyword(" IN (") + scalar() + ", " + g.constant(g.value(0)) + ", title)"
	case 6:
		return not + oneOf(g, "attribute_exists(", "attribute_not_exists (") + g.path() + ")"
	case 7:
		name := oneOf(g, "S", "N", "B", "SS", "NS", "BS", "BOOL", "NULL", "L", "M")
		return not + "attribute_type(" + g.path() + ", " + g.constant(row{"S": name}) + ")"
	case 8:
		return not + "begins_with(" + g.path() + ", " + g.constant(g.scalar(oneOf(g, "S", "B"))) + ")"
	case 9:
		return not + "contains(" + g.path() + ", " + scalar() + ")"
	case 10:
		return not + oneOf(g, "contains(", "begins_with(") + g.path() + ", title)"
	}
	return not + "size(" + g.path() + ")" + oneOf(g, equality, g.ordering()) + g.constant(g.scalar("N"))
}

func (g *requestMaker) wholePartition() row {
	return row{
		"TableName": g.table.name, "KeyConditionExpression": "pk = :p",
		"ExpressionAttributeValues": row{":p": typedValue(g.table.partitionType, g.partitions()[0])},
	}
}

// wrongRequests returns requests with one mistake each.
func (g *requestMaker) wrongRequests() (requests []dynamoRequest) {
	add := func(operation string, input, change row) {
		maps.Copy(input, change)
		maps.DeleteFunc(input, func(_ string, value any) bool { return value == nil })
		requests = append(requests, dynamoRequest{operation, input})
	}
	key := g.storedKeys()[0]
	keyWith := func(name string, value row) row {
		changed := maps.Clone(key)
		changed[name] = value
		return changed
	}
	for _, wrong := range []row{
		{}, {"other": key["pk"]}, keyWith("other", row{"S": "a"}), keyWith("pk", row{"BOOL": true}),
		keyWith("pk", row{}), keyWith("pk", row{"N": "one"}), keyWith("pk", row{g.table.partitionType: ""}),
	} {
		add("GetItem", row{"TableName": g.table.name}, row{"Key": wrong})
		add("BatchGetItem", row{}, row{"RequestItems": row{g.table.name: row{"Keys": []row{wrong}}}})
		add("Query", g.wholePartition(), row{"ExclusiveStartKey": wrong})
	}
	for _, keys := range [][]row{{}, {key, key}} {
		add("BatchGetItem", row{}, row{"RequestItems": row{g.table.name: row{"Keys": keys}}})
	}
	add("BatchGetItem", row{}, row{"RequestItems": row{"Other": row{"Keys": []row{key}}}})
	for _, change := range []row{
		{"TableName": "Other"},
		{"ProjectionExpression": ""},
		{"ProjectionExpression": "a, a"},
		{"ProjectionExpression": "a.b, a"},
		{"ProjectionExpression": "a[0], a.b"},
		{"ProjectionExpression": "status"},
		{"ProjectionExpression": "a,"},
		{"ProjectionExpression": "#missing"},
		{"ProjectionExpression": "a", "ExpressionAttributeNames": row{"#unused": "a"}},
		{"ProjectionExpression": "a", "ExpressionAttributeNames": row{}},
	} {
		add("GetItem", row{"TableName": g.table.name, "Key": key}, change)
		add("Query", g.wholePartition(), change)
	}
	for _, change := range []row{{"Limit": 0}, {"Select": "SOME"}, {"ExpressionAttributeValues": nil}} {
		add("Query", g.wholePartition(), change)
	}
	for _, condition := range []string{
		"", "pk > :p", "pk <> :p", "a = :p", "pk = :p AND a = :p", "pk = :p OR sk = :p", "NOT pk = :p", "pk IN (:p)",
		"pk = :p AND pk = :p", "pk.a = :p", "pk = :p AND attribute_exists(sk)", "pk = :p AND", "((pk = :p))",
	} {
		add("Query", g.wholePartition(), row{"KeyConditionExpression": condition})
	}
	for _, filter := range []string{
		"", "pk = :p", "a = :missing", "#missing = :p", "status = :p", "a.size = :p", "a = a", "a == :p", "a = 1",
		"a.0 = :p", "((a = :p))", "exists(a)", "size(a)", "attribute_exists(:p)", "attribute_exists(a, b)",
		"contains(a)", "attribute_exists(a) = :p", "a IN ()",
	} {
		add("Query", g.wholePartition(), row{"FilterExpression": filter})
	}
	for filter, values := range map[string][]row{
		"attribute_exists(a)":   {{"S": "unused"}},
		"attribute_type(a, :v)": {{"S": "STRING"}, {"N": "1"}},
		"begins_with(a, :v)":    {{"N": "1"}},
		"a = :v": {
			{}, {"N": "one"}, {"N": "1e126"}, {"N": strings.Repeat("1", 39)}, {"NULL": false}, {"S": "a", "N": "1"},
			{"SS": []string{}}, {"SS": []string{"a", "a"}},
		},
	} {
		for _, value := range values {
			add("Query", g.wholePartition(), row{
				"FilterExpression": filter, "ExpressionAttributeValues": row{":p": key["pk"], ":v": value},
			})
		}
	}
	return requests
}
