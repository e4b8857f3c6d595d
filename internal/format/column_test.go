package format_test

import (
	"strings"
	"testing"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item/itemtest"
)

func layoutOf(t *testing.T, spec string) *format.Layout {
	t.Helper()
	columns, err := format.ParseColumns(spec)
	if err != nil {
		t.Fatal(err)
	}
	return &format.Layout{Columns: columns}
}

func TestColumnNames(t *testing.T) {
	for spec, want := range map[string]string{
		"UserID:string,CreatedAt:timestamp,order.total:decimal(18,2)": "user_id created_at order_total",
		"HTTPStatus:bigint, userIDs:ARRAY<string>,GSI1PK:string":      "http_status user_ids gsi1_pk",
		`a\.b\:c\,d:double,_x-y.0:boolean,名:decimal(9, 0):Name`:       "a_b_c_d x_y_0 name",
		"Lines.*.sku:array<string>,Tags.*:array<string>":              "lines_sku tags",
	} {
		var names []string
		for _, column := range layoutOf(t, spec).Columns {
			names = append(names, column.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%s: got %s", spec, got)
		}
	}
}

func TestRefusedColumns(t *testing.T) {
	for spec, want := range map[string]string{
		"PK:string":             "PK:string:attr_pk",
		"dt:string":             "dt:string:attr_dt",
		"ArchiveID:string":      "reserved",
		"a_b:string,a.b:bigint": "a.b:bigint:attr_a_b",
		"名:string":              "名:string:attr",
		"a:string:x y":          "letter",
		"a":                     "path:type",
		"a:int":                 "none of",
		"a:decimal(39,0)":       "precision",
		"a:decimal(2,3)":        "scale",
	} {
		if _, err := format.ParseColumns(spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", spec, err)
		}
	}
}

func TestCasts(t *testing.T) {
	const misfit, nines = "", "99999999999999999999999999999999999999"
	for kind, values := range map[string]map[string]string{
		"string": {
			`"S":"a\n"`:   `"a\n"`,
			`"S":""`:      `""`,
			`"N":"1.5"`:   `"1.5"`,
			`"B":"AQ=="`:  `"AQ=="`,
			`"BOOL":true`: `"true"`,
			`"NULL":true`: "null",
			`"M":{}`:      misfit,
			`"SS":["a"]`:  misfit,
		},
		"bigint": {
			`"N":"1.0E2"`:                "100",
			`"N":"-9223372036854775808"`: "-9223372036854775808",
			`"N":"9223372036854775808"`:  misfit,
			`"N":"1.5"`:                  misfit,
			`"S":"1"`:                    misfit,
		},
		"double":        {`"N":"0.1"`: "0.1", `"N":"` + nines + `"`: "1e+38", `"N":"1e999"`: misfit, `"S":"1"`: misfit},
		"boolean":       {`"BOOL":true`: "true", `"BOOL":false`: "false", `"S":"true"`: misfit},
		"decimal(4,2)":  {`"N":"-99.990"`: "-99.99", `"N":"0"`: "0.00", `"N":"100"`: misfit, `"N":"0.001"`: misfit},
		"decimal(38,0)": {`"N":"-` + nines + `"`: "-" + nines, `"N":"` + nines + `"`: nines, `"N":"1e38"`: misfit},
		"timestamp": {
			`"N":"1700000000"`:                `"2023-11-14T22:13:20Z"`,
			`"N":"1700000000123"`:             `"2023-11-14T22:13:20.123Z"`,
			`"S":"2023-11-14T23:13:20+01:00"`: `"2023-11-14T22:13:20Z"`,
			`"S":"soon"`:                      misfit,
			`"BOOL":true`:                     misfit,
			`"N":"1e19"`:                      misfit,
			`"N":"-62135596800.0001"`:         misfit,

			`"S":"2023-11-14 22:13:20.123999"`:          `"2023-11-14T22:13:20.123Z"`,
			`"S":"2023-11-14T23:13:20.123999999+01:00"`: `"2023-11-14T22:13:20.123Z"`,
			`"S":"9999-12-31T23:59:59.999999"`:          `"9999-12-31T23:59:59.999Z"`,
			`"N":"1700000000.123999"`:                   `"2023-11-14T22:13:20.123Z"`,
			`"N":"1700000000123.999"`:                   `"2023-11-14T22:13:20.123Z"`,
			`"N":"1700000000123999"`:                    `"2023-11-14T22:13:20.123Z"`,
			`"N":"1700000000123999999"`:                 `"2023-11-14T22:13:20.123Z"`,
			`"N":"253402300799999"`:                     `"9999-12-31T23:59:59.999Z"`,
			`"N":"946684800000001"`:                     `"2000-01-01T00:00:00Z"`,

			// Before 1970 too, the clock's last digits are cut.
			`"S":"1969-12-31T23:59:58.876543Z"`: `"1969-12-31T23:59:58.876Z"`,
			`"N":"-1.123457"`:                   `"1969-12-31T23:59:58.876Z"`,
			`"N":"-315619200000001"`:            `"1959-12-31T23:59:59.999Z"`,
		},
		"array<string>": {
			`"SS":["a",""]`:  `["a",""]`,
			`"L":[]`:         "[]",
			`"NS":["1"]`:     `["1"]`,
			`"L":[{"M":{}}]`: misfit,
			`"S":"a"`:        misfit,
		},
	} {
		for value, cell := range values {
			row := format.Row{Layout: layoutOf(t, "v:"+kind+",absent:"+kind)}
			row.Derive(itemtest.Decode(t, `{"v":{`+value+`}}`).Root())
			want := `"cast_errors":null,"v":` + cell
			if cell == misfit {
				want = `"cast_errors":["v"],"v":null`
			}
			if got := string(row.AppendJSON(nil, nil)); !strings.HasSuffix(got, want+`,"absent":null}`) {
				t.Errorf("%s as %s: got %s", value, kind, got)
			}
		}
	}
}
