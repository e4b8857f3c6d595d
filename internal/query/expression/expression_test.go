package expression_test

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/item/scan"
	"ttlarchive/internal/query/expression"
)

// The binary b is ff 00 01 02. Neither its prefix ff nor its part 00 01 shows in its base64.
const order = `{"pk":{"S":"p"},"s":{"S":"hello"},"he":{"S":"he"},"n":{"N":"10"},"two":{"N":"2"},` +
	`"b":{"B":"/wABAg=="},"yes":{"BOOL":true},"nil":{"NULL":true},"ss":{"SS":["x","he"]},"ns":{"NS":["2","10"]},` +
	`"bs":{"BS":["/w=="]},"l":{"L":[{"N":"2"},{"M":{"a":{"S":"x"},"c":{"N":"1"}}},{"BOOL":true}]},` +
	`"m":{"M":{"0":{"N":"2"},"e":{"M":{}}}},"js":{"S":"{\"a\":2}"},"jl":{"S":"[2]"},"a.b":{"N":"2"},"*":{"N":"2"}}`

var values = map[string]string{
	":he": `{"S":"he"}`, ":ell": `{"S":"ell"}`, ":x": `{"S":"x"}`, ":empty": `{"S":""}`, ":SS": `{"S":"SS"}`,
	":2": `{"N":"2.0"}`, ":4": `{"N":"4"}`, ":10": `{"N":"1e1"}`, ":true": `{"BOOL":true}`, ":null": `{"NULL":true}`,
	":ff": `{"B":"/w=="}`, ":0001": `{"B":"AAE="}`, ":ffff": `{"B":"//8="}`, ":ss": `{"SS":["he","x"]}`,
	":map": `{"M":{"c":{"N":"1.0"},"a":{"S":"x"}}}`,
}

var names = map[string]string{"#dot": "a.b", "#0": "0", "#star": "*", "#s": "s", "#pk": "pk"}

func keysWith(sort item.Type) format.Keys {
	return format.Keys{Partition: format.Key{Name: "pk", Type: item.S}, Sort: format.Key{Name: "sk", Type: sort}}
}

func decode(t testing.TB, text string) item.Value {
	t.Helper()
	var s scan.Scanner
	s.Reset([]byte(text), 0)
	var decoded item.Item
	if fault := decoded.Decode(&s); fault.Cause != "" || s.Err() != nil {
		t.Fatalf("%s: %s, %v", text, fault.Cause, s.Err())
	}
	return decoded.Root()
}

var placeholder = regexp.MustCompile(`[#:]\w+`)

// requestFor has those of the names and values that a text uses.
func requestFor(t testing.TB, text string) (request expression.Request) {
	t.Helper()
	var members []string
	seen := map[string]bool{}
	for _, key := range placeholder.FindAllString(text, -1) {
		if values[key] != "" && !seen[key] {
			members = append(members, fmt.Sprintf("%q:%s", key, values[key]))
		}
		if names[key] != "" {
			if request.ExpressionAttributeNames == nil {
				request.ExpressionAttributeNames = map[string]string{}
			}
			request.ExpressionAttributeNames[key] = names[key]
		}
		seen[key] = true
	}
	if members != nil {
		request.ExpressionAttributeValues = decode(t, "{"+strings.Join(members, ",")+"}")
	}
	return request
}

func parseFilter(t testing.TB, text string) (expression.Filter, error) {
	request := requestFor(t, text)
	request.FilterExpression = &text
	parsed, err := expression.Parse(request, keysWith(item.S))
	return parsed.Filter, err
}

func parseProjection(t testing.TB, text string) (expression.Projection, error) {
	request := requestFor(t, text)
	request.ProjectionExpression = &text
	parsed, err := expression.Parse(request, keysWith(item.S))
	return parsed.Projection, err
}

func parseKey(t testing.TB, text string, keys format.Keys) (expression.KeyCondition, error) {
	request := requestFor(t, text)
	request.KeyConditionExpression = &text
	parsed, err := expression.Parse(request, keys)
	return parsed.Key, err
}

func checkRefusal(t *testing.T, text string, err error, want string) {
	t.Helper()
	if _, ok := errors.AsType[expression.Error](err); !ok || !strings.Contains(err.Error(), want) {
		t.Errorf("%.80s: got %v, want %s", text, err, want)
	}
}

// nested is how the SDKs' builders join conditions.
func nested(count int) string {
	return strings.Repeat("(", count-1) + "n = :10" + strings.Repeat(") AND (n = :10)", count-1)
}

var filters = map[string]bool{
	"n = :10": true, "n > :2": true, ":2 < n": true, ":2 > n": false, ":2 < :4": true, ":2 = :4": false,
	"n <> :he": true, "gone <> :2": true, "gone = :2": false, "gone < :2": false, "s > :2": false, "s <= :2": false,
	"n > two": true, "n <> two": true, "gone = lost": false, "gone <> lost": true, "yes >= l[2]": false,
	"yes = :true": true, "nil = :null": true, "gone = :null": false, "ss = :ss": true, "l[1] = :map": true,
	"n BETWEEN :2 AND :10": true, "n between :2 and :4": false, ":4 BETWEEN two AND n": true,
	"b BETWEEN :ff AND :ffff": true, "b > :0001": true, "b < :ff": false,
	"n IN (:2, :he, :10)": true, "n IN (:2, two)": false, ":2 IN (n, two)": true, "size(b) IN (:4)": true,
	"begins_with(s, :he)": true, "begins_with(s, :ell)": false, "begins_with(s, he)": true,
	"begins_with(n, two)": false,
	"begins_with(b, :ff)": true, "begins_with(b, :0001)": false, "begins_with(:he, he)": true,
	"contains(s, :ell)": true, "contains(b, :0001)": true, "contains(b, :ffff)": false, "contains(bs, :ff)": true,
	"contains(ns, :2)": true, "contains(ss, he)": true, "contains(:ss, he)": true, "contains(:ss, s)": false,
	"contains(l, :map)": true, "contains(l, yes)": true, "contains(n, :10)": false, "contains(m, :2)": false,
	"contains(ns, size(ss))": true, "contains(size(s), :he)": false,
	"size(s) > size(l)": true, "size(m) = :2": true, "size(n) >= :2": false, "size(:he) = two": true,
	"attribute_exists(nil)": true, "attribute_not_exists(m.e.z)": true, "attribute_type(ss, :SS)": true,
	"attribute_type(l, :SS)": false,
	"js.a = :2":              false, "jl[0] = :2": false,
	"attribute_exists(js.a)": false, "attribute_exists(ss[0])": false,
	"m.#0 = :2": true, "m[0] = :2": false, "l.#0 = :2": false, "l[0] = :2": true, "l [ 1 ] . a = :x": true,
	"#dot = :2": true, "#star = :2": true, "l.#star = :2": false,
	"n = :10 OR n = :2 AND n = :4": true, "(n = :10 OR n = :2) AND n = :4": false, "NOT n = :2 AND n = :4": false,
	"NOT (n = :2 AND n = :4)": true, "NOT NOT n = :10": true, "((n) = (:10))AND(NOT(s=:x))": true,
	"android = :2 OR inner_ = :2 OR notes = :2": false,
	nested(150): true,
}

func TestFilterMeansWhatItDoesInDynamoDB(t *testing.T) {
	image := decode(t, order)
	for text, want := range filters {
		if filter, err := parseFilter(t, text); err != nil || filter.Keeps(image) != want {
			t.Errorf("%.80s: error %v, want %v", text, err, want)
		}
	}
}

var wrongFilters = map[string]string{
	"":                         "Invalid FilterExpression: The expression can not be empty;",
	" ":                        `Syntax error; token: "<EOF>", near: ""`,
	"n":                        `Syntax error; token: "<EOF>", near: "n"`,
	"n AND s = :x":             `Syntax error; token: "AND", near: "n AND s"`,
	"n = 2":                    `Syntax error; token: "2", near: "= 2"`,
	"l.0 = :2":                 `Syntax error; token: "0", near: ".0 ="`,
	"a-b = :2":                 `Syntax error; token: "-", near: "a-b"`,
	"(n = :2) = :true":         `Syntax error; token: "=", near: ") = :true"`,
	"n IN ()":                  `Syntax error; token: ")"`,
	"(n = :2":                  `Syntax error; token: "<EOF>", near: ":2"`,
	"((n = :2))":               "The expression has redundant parentheses;",
	"((n)) = :2":               "The expression has redundant parentheses;",
	"m.Status = :2":            "reserved keyword: Status",
	"#nope = :2":               "is not defined; attribute name: #nope",
	"n = :nope":                "is not defined; attribute value: :nope",
	"Size(n) = :2":             "Invalid function name; function: Size",
	"contains(n)":              "operator or function: contains, number of operands: 1",
	"size(s)":                  "not allowed to be used this way in an expression; function: size",
	"contains(s, :x) = :true":  "not allowed to be used this way in an expression; function: contains",
	"attribute_exists(:x)":     "requires a document path; operator or function: attribute_exists",
	"attribute_type(s, :x)":    "Invalid attribute type name found; type: x,",
	"attribute_type(s, he)":    "operator or function: attribute_type, operand type: {",
	"begins_with(s, :2)":       "operator or function: begins_with, operand type: N",
	"size(size(s)) = :2":       "operator or function: size, operand type: N",
	"yes < :true":              "operator or function: <, operand type: BOOL",
	"s = #s":                   "operator: =, first operand: [s]",
	"n BETWEEN :10 AND :2":     "greater than or equal to lower bound; lower bound operand: AttributeValue: {N:10}",
	"n BETWEEN :2 AND :x":      "requires same data type",
	"l[99999999999] = :2":      "List index is not within the allowable range",
	"n = :2 OR size(#pk) = :2": "only contain non-primary key attributes: Primary key attribute: pk",

	"n IN (:2" + strings.Repeat(",:2", 100) + ")": "too many operands; number of operands: 101",
	"m" + strings.Repeat(".m", 32) + " = :2":      "too many nesting levels; nesting levels: 33",
	"n = :2" + strings.Repeat(" ", 4091):          "exceeded the maximum allowed size; expression size: 4097",
	strings.Repeat("(", 4096):                     "redundant parentheses, or too many operators",
	nested(151):                                   "too many operators; operator count: 301",
}

func TestWrongFilterIsRefusedInDynamoDBsWords(t *testing.T) {
	for text, want := range wrongFilters {
		_, err := parseFilter(t, text)
		checkRefusal(t, text, err, want)
	}
}

func TestProjectionKeepsTheShapeOfWhatItFinds(t *testing.T) {
	image := decode(t, order)
	for text, want := range map[string]string{
		"n, #dot, gone":             `{"n":{"N":"10"},"a.b":{"N":"2"}}`,
		"l[2], l[9], l[1].c, l[0]":  `{"l":{"L":[{"N":"2"},{"M":{"c":{"N":"1"}}},{"BOOL":true}]}}`,
		"l[1].z, l[2], m.e":         `{"l":{"L":[{"BOOL":true}]},"m":{"M":{"e":{"M":{}}}}}`,
		"js.a, ss[0], l.#0, m[0].z": `{}`,
	} {
		projection, err := parseProjection(t, text)
		if got := string(projection.Append(nil, image)); err != nil || got != want {
			t.Errorf("%s: got %s, %v", text, got, err)
		}
	}
	if got := string(expression.Projection{}.Append(nil, image)); got != order {
		t.Errorf("without a projection: got %s", got)
	}
	for text, want := range map[string]string{
		"s, #s":       "Invalid ProjectionExpression: Two document paths overlap",
		"l[1].a, n,l": "path one: [l, [1], a], path two: [l]",
		"l[1], l.a":   "Two document paths conflict",
		"pk.a":        "Key attributes must be scalars",
		"n,":          `Syntax error; token: "<EOF>", near: ","`,
		"name":        "reserved keyword: name",
	} {
		_, err := parseProjection(t, text)
		checkRefusal(t, text, err, want)
	}
}

func describe(key expression.KeyCondition) string {
	text := key.Partition.Text
	if key.Prefix != nil {
		text += " " + key.Prefix.Text + "*"
	}
	if key.Low != nil {
		text += map[bool]string{true: " >=", false: " >"}[key.Low.Included] + key.Low.Value.Text
	}
	if key.High != nil {
		text += map[bool]string{true: " <=", false: " <"}[key.High.Included] + key.High.Value.Text
	}
	return text
}

func TestKeyConditionGivesAPartitionAndARange(t *testing.T) {
	for _, test := range []struct{ text, want, inside, outside string }{
		{"pk = :x", "x", `{"N":"1"}`, ""},
		{"(sk = :10) AND (:x = #pk)", "x >=10 <=10", `{"N":"10"}`, `{"N":"1"}`},
		{"pk = :x AND sk < :10", "x <10", `{"N":"9"}`, `{"N":"10"}`},
		{"pk = :x AND :10 <= sk", "x >=10", `{"N":"10"}`, `{"N":"9"}`},
		{"pk = :x AND :2 >= sk", "x <=2", `{"N":"2"}`, `{"N":"10"}`},
		{"pk = :x AND sk > :he", "x >he", `{"S":"hello"}`, `{"S":"he"}`},
		{"pk = :x AND sk BETWEEN :2 AND :10", "x >=2 <=10", `{"N":"3"}`, `{"N":"11"}`},
		{"pk = :x AND begins_with(sk, :ff)", "x /w==*", `{"B":"//8="}`, `{"B":"AAE="}`},
	} {
		sortKey := func(text string) item.Value { return decode(t, `{"sk":`+text+`}`).Member("sk") }
		key, err := parseKey(t, test.text, keysWith(sortKey(test.inside).Type()))
		if err != nil || describe(key) != test.want {
			t.Errorf("%s: got %s, %v", test.text, describe(key), err)
		}
		if !key.AcceptsSortKey(sortKey(test.inside)) ||
			test.outside != "" && key.AcceptsSortKey(sortKey(test.outside)) {
			t.Errorf("%s: want it to accept %s, and not %s", test.text, test.inside, test.outside)
		}
	}
}

var wrongKeys = map[string]string{
	"pk = :x OR sk = :x":                  "Invalid operator used in KeyConditionExpression: OR",
	"pk = :x AND sk <> :x":                "Invalid operator used in KeyConditionExpression: <>",
	"pk = :x AND contains(sk, :x)":        "Invalid operator used in KeyConditionExpression: contains",
	"pk = :x AND size(sk) = :2":           "cannot contain nested operations",
	"pk = :x AND begins_with(:x, sk)":     "begins_with operator must have the key attribute as its first operand",
	"pk = :x AND sk BETWEEN :he AND s":    "Multiple attribute names used in one condition",
	":x = :x":                             "No key attribute specified",
	"pk.a = :x":                           "cannot have conditions on nested attributes",
	"pk = :x AND sk > :he AND sk < :x":    "only contain one condition per key",
	"pk = :x AND sk = :x AND s = :x":      "Conditions can be of length 1 or 2 only",
	"sk = :x":                             "missed key schema element: pk",
	"pk = :x AND s = :x":                  "missed key schema element: sk",
	"pk > :x":                             "Query key condition not supported",
	"pk = :2":                             "Condition parameter type does not match schema type",
	"pk = :x AND sk > :ff":                "Condition parameter type does not match schema type",
	"pk = :x AND begins_with(sk, :empty)": "cannot contain an empty string value. Key: sk",
}

func TestWrongKeyConditionIsRefusedInDynamoDBsWords(t *testing.T) {
	for text, want := range wrongKeys {
		_, err := parseKey(t, text, keysWith(item.S))
		checkRefusal(t, text, err, want)
	}
	_, err := parseKey(t, "pk = :x AND sk = :x", format.Keys{Partition: keysWith(item.S).Partition})
	checkRefusal(t, "without a sort key", err, "Query key condition not supported")
}

func TestPlaceholdersMustBeSoundAndUsed(t *testing.T) {
	parse := func(names map[string]string, values string) error {
		_, err := expression.Parse(expression.Request{
			FilterExpression: new("n = :v"), ExpressionAttributeNames: names,
			ExpressionAttributeValues: decode(t, values),
		}, keysWith(item.S))
		return err
	}
	for text, want := range map[string]string{
		`{}`:                              "ExpressionAttributeValues must not be empty",
		`{"v":{"N":"1"}}`:                 `contains invalid key: Syntax error; key: "v"`,
		`{":v":{"N":"1"},":w":{"N":"1"}}`: "ExpressionAttributeValues unused in expressions: keys: {:w}",
		`{":v":{"L":[{"N":"1e126"}]}}`:    "Number overflow",
		`{":v":{"N":"9e-131"}}`:           "Number underflow",
		`{":v":{"SS":[]}}`:                "may not be empty for key :v",
		`{":v":{"NS":["1","1.0"]}}`:       "contains duplicates",

		`{":v":{"N":"` + strings.Repeat("1", 39) + `"}}`: "more than 38 significant digits",
	} {
		checkRefusal(t, text, parse(nil, text), want)
	}
	limits := `{":v":{"NS":["9.9e125","1e-130","` + strings.Repeat("1", 38) + `"]}}`
	if err := parse(nil, limits); err != nil {
		t.Errorf("numbers at the limits: %v", err)
	}
	for want, names := range map[string]map[string]string{
		"ExpressionAttributeNames must not be empty":                     {},
		`contains invalid key: Syntax error; key: "a"`:                   {"a": "a"},
		"Empty attribute name for key #a":                                {"#a": ""},
		"ExpressionAttributeNames unused in expressions: keys: {#a, #b}": {"#b": "b", "#a": "a"},
	} {
		checkRefusal(t, fmt.Sprint(names), parse(names, limits), want)
	}
	for _, text := range []string{"#s", ":x"} {
		_, err := expression.Parse(requestFor(t, text), keysWith(item.S))
		checkRefusal(t, text, err, "can only be specified when using expressions")
	}
}

// FuzzParse reads a text as each kind of expression.
func FuzzParse(f *testing.F) {
	for text := range filters {
		f.Add(text)
	}
	for _, wrong := range []map[string]string{wrongFilters, wrongKeys} {
		for text := range wrong {
			f.Add(text)
		}
	}
	f.Add("pk = :x AND sk BETWEEN :ell AND :he")
	f.Add("l[1].a, m.#0, ss")
	image := decode(f, order)
	f.Fuzz(func(t *testing.T, text string) {
		filter, filterErr := parseFilter(t, text)
		projection, projectionErr := parseProjection(t, text)
		key, keyErr := parseKey(t, text, keysWith(item.S))
		for _, err := range []error{filterErr, projectionErr, keyErr} {
			if err != nil {
				checkRefusal(t, text, err, "")
			}
		}
		if filterErr == nil {
			opposite, err := parseFilter(t, "NOT ("+text+")")
			if err == nil && opposite.Keeps(image) == filter.Keeps(image) {
				t.Error("NOT changes nothing")
			}
		}
		if projectionErr == nil {
			for part := range decode(t, string(projection.Append(nil, image))).Members() {
				if part.Type() != image.Member(string(part.Name())).Type() {
					t.Errorf("the projection has made up %s", part.Name())
				}
			}
		}
		if keyErr == nil && (key.Partition.Type != item.S || key.Prefix != nil && (key.Low != nil || key.High != nil)) {
			t.Errorf("the key condition is %s", describe(key))
		}
	})
}

func BenchmarkParse(b *testing.B) {
	key := "#pk = :x AND begins_with(sk, :he)"
	filter := "(n BETWEEN :2 AND :10) AND (attribute_exists(l[1].a))"
	request := requestFor(b, key+filter)
	request.KeyConditionExpression = &key
	request.FilterExpression = &filter
	request.ProjectionExpression = new("s, n, l[0]")
	for b.Loop() {
		if _, err := expression.Parse(request, keysWith(item.S)); err != nil {
			b.Fatal(err)
		}
	}
}
