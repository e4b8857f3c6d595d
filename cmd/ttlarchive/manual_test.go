package main

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
)

var writeTables = flag.Bool("write-tables", false, "write the manual's generated tables, as make docs does")

// sharedFrom is how many verbs must have a flag, with the same meaning, for it to stand in the table that they share.
const sharedFrom = 2

// generated finds a table in a page. It lies between two comments, of which the first has its name.
var generated = regexp.MustCompile(`(?s)<!-- make docs: (.*?) -->\n.*?<!-- end -->\n`)

func TestTheManualsTablesAreFresh(t *testing.T) {
	t.Parallel()
	tables := flagTables(new(app).root())
	tables["parameters"] = parameterTable(t)
	for _, name := range []string{"commands.md", "stack.md"} {
		path := filepath.Join(moduleRoot, "docs", name)
		page := (&surface{t: t}).read(path)
		fresh := generated.ReplaceAllStringFunc(page, func(stale string) string {
			name := generated.FindStringSubmatch(stale)[1]
			table, found := tables[name]
			if !found {
				t.Errorf("%s asks for the table %q, which does not exist or stands elsewhere too", path, name)
			}
			delete(tables, name)
			return fmt.Sprintf("<!-- make docs: %s -->\n%s<!-- end -->\n", name, table)
		})
		if *writeTables {
			if err := os.WriteFile(path, []byte(fresh), 0o644); err != nil {
				t.Fatal(err)
			}
		} else if fresh != page {
			t.Errorf("a table of %s differs from its source: run make docs", path)
		}
	}
	for name := range tables {
		t.Errorf("the manual lacks these two lines:\n<!-- make docs: %s -->\n<!-- end -->", name)
	}
}

// flagTables returns the table of the flags that verbs share, and one for each verb that has others.
func flagTables(root *cobra.Command) map[string]string {
	verbsOf := map[string][]string{} // by a flag's cells
	root.PersistentFlags().VisitAll(func(f *pflag.Flag) { verbsOf[flagCells(f)] = nil })
	for _, verb := range root.Commands() {
		verb.LocalNonPersistentFlags().VisitAll(func(f *pflag.Flag) {
			verbsOf[flagCells(f)] = append(verbsOf[flagCells(f)], verb.Name())
		})
	}
	sharedBy := map[string]string{}
	tables := map[string]string{}
	for _, cells := range slices.Sorted(maps.Keys(verbsOf)) {
		verbs := verbsOf[cells]
		switch {
		case verbs == nil:
			sharedBy["All"] += cells
		case len(verbs) >= sharedFrom:
			sharedBy[strings.Join(verbs, ", ")] += cells
		default:
			tables["flags of "+verbs[0]] += cells
		}
	}
	for name, rows := range tables {
		tables[name] = "| Flag | Meaning |\n|---|---|\n" + rows
	}
	var shared strings.Builder
	shared.WriteString("| Verbs | Flag | Meaning |\n|---|---|---|\n")
	for _, verbs := range slices.Sorted(maps.Keys(sharedBy)) {
		first := verbs
		for cells := range strings.Lines(sharedBy[verbs]) {
			shared.WriteString("| " + first + " " + cells)
			first = ""
		}
	}
	tables["shared flags"] = shared.String()
	return tables
}

func flagCells(f *pflag.Flag) string {
	value, meaning := pflag.UnquoteUsage(f)
	if !slices.Contains([]string{"", "0", "false", "[]"}, f.DefValue) {
		meaning += " (default " + f.DefValue + ")"
	}
	spelled := strings.TrimSpace("--" + f.Name + " " + strings.ToUpper(value))
	spelled = strings.ReplaceAll(spelled, "|", `\|`) // A bar ends a cell even within code.
	return fmt.Sprintf("| `%s` | %s |\n", spelled, asCell(strings.ToUpper(meaning[:1])+meaning[1:]))
}

// parameterTable has the parameters in the order of the console's groups.
func parameterTable(t *testing.T) string {
	t.Helper()
	var template struct {
		Parameters map[string]struct {
			Default     string `yaml:"Default"`
			Description string `yaml:"Description"`
		} `yaml:"Parameters"`
		Metadata struct {
			Console struct {
				Groups []struct {
					Parameters []string `yaml:"Parameters"`
				} `yaml:"ParameterGroups"`
			} `yaml:"AWS::CloudFormation::Interface"`
		} `yaml:"Metadata"`
	}
	s := &surface{t: t}
	s.check(yaml.Unmarshal([]byte(s.read(filepath.Join(moduleRoot, "template.yaml"))), &template))
	var table strings.Builder
	table.WriteString("| Parameter | Default | Meaning |\n|---|---|---|\n")
	for _, group := range template.Metadata.Console.Groups {
		for _, name := range group.Parameters {
			parameter := template.Parameters[name]
			fmt.Fprintf(&table, "| `%s` | %s | %s |\n", name, parameter.Default, asCell(parameter.Description))
			delete(template.Parameters, name)
		}
	}
	for name := range template.Parameters {
		t.Errorf("the parameter %s is in no group of the console", name)
	}
	return table.String()
}

// asCell keeps Markdown from reading help text as markup.
var asCell = strings.NewReplacer("|", `\|`, "*", `\*`, "<", `\<`, "\n", " ").Replace
