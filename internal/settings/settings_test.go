package settings_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"ttlarchive/internal/format"
	"ttlarchive/internal/settings"
)

func TestDefaults(t *testing.T) {
	s, err := settings.Parse(settings.Text{Only: " "})
	want := settings.Text{TTLAttribute: "ExpiresAt", Deletes: "ttl", RetentionDays: "0", Iceberg: "off"}
	if err != nil || s.Text != want || s.Only != nil {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestExamplesAreValidAndReachTheirFields(t *testing.T) {
	variables := map[string]string{}
	for _, field := range settings.Fields {
		variables[field.Variable] = field.Example
	}
	s, err := settings.FromEnvironment(func(name string) string { return variables[name] })
	if err != nil || s.PartitionKey != "SessionID" || s.SortKey != "CreatedAt" || s.RetentionDays != 365 ||
		len(s.Columns) != 3 || len(s.Exclude) != 2 || s.Only[0].Value.Text != "order" ||
		s.Skip[0].Value.Text != "lock" {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestBadSettingNamesItselfAndGivesAnExample(t *testing.T) {
	for field, values := range map[*settings.Field][]string{
		settings.PartitionKey:      {"\xff"},
		settings.SortKey:           {"id"},
		settings.TTLAttribute:      {"\xff"},
		settings.Columns:           {"a", "a:int", "a:string,", "a:string, ", "pk:string"},
		settings.DeletesField:      {"some"},
		settings.ExcludeAttributes: {"a,", "a,,b", "a..b", "x,id"},
		settings.Only:              {"a", "a=1,", "=1"},
		settings.Skip:              {`a=\`},
		settings.RetentionRules:    {"a=b", "a=b:", "a:1", "14", "a=b:-1", "a=b:1d", "a=b:1000000", "a=b:1,", `a=b\:1`},
		settings.RetentionDays:     {"-1", "1.5", "30d", "1000000"},
		settings.Iceberg:           {"true", "On"},
	} {
		for _, value := range values {
			text := settings.Text{PartitionKey: "id"}
			*field.In(&text) = value
			_, err := settings.Parse(text)
			if bad, ok := errors.AsType[*settings.Error](err); !ok || bad.Field != field {
				t.Errorf("%s=%q: got %v", field.Parameter, value, err)
				continue
			}
			for _, want := range []string{
				field.Variable, field.Flag, "Example: " + field.Parameter + "=" + field.Example,
			} {
				if !strings.Contains(err.Error(), want) {
					t.Errorf("%q lacks %q", err, want)
				}
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`UserID:string,a\,b.0:decimal(18, 2):x`, `a.b,c\ `, `a=1*,b=\*`)
	f.Add("a:decimal(,", `\`, "=")
	f.Fuzz(func(t *testing.T, columns, exclude, only string) {
		s, err := settings.Parse(settings.Text{Columns: columns, ExcludeAttributes: exclude, Only: only})
		if err != nil {
			if _, ok := errors.AsType[*settings.Error](err); !ok {
				t.Fatalf("%v names no setting", err)
			}
			return
		}
		if again, err := settings.Parse(s.Text); err != nil || again.Text != s.Text {
			t.Fatalf("%+v does not read back: %v", s.Text, err)
		}
		if s.Columns == nil {
			return
		}
		again, err := format.ParseColumns(s.Columns.Spec())
		if err != nil || !slices.EqualFunc(again, s.Columns, format.Column.Equal) {
			t.Fatalf("%q does not read back: %v", s.Columns.Spec(), err)
		}
	})
}
