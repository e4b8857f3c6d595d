package main

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

// megabytesAllocated runs a command, and returns an upper bound on its heap, and all that it printed.
func megabytesAllocated(t *testing.T, stdin string, args ...string) (megabytes int, output string) {
	t.Helper()
	runtime.GC()
	runtime.GC() // Two collections empty the pools that earlier tests have filled.
	var printed, said strings.Builder
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run(t.Context(), args, strings.NewReader(stdin), &printed, &said)
	runtime.ReadMemStats(&after)
	return int((after.TotalAlloc - before.TotalAlloc) / 1e6), printed.String() + said.String()
}

// kinesisExpiry is a record whose id is a hash of its item, with every number written in full.
func kinesisExpiry(attribute string) string {
	return `{"eventName":"REMOVE","recordFormat":"application/json",` +
		`"userIdentity":{"type":"Service","principalId":"dynamodb.amazonaws.com"},` +
		`"dynamodb":{"ApproximateCreationDateTime":1760000000,"Keys":{"id":{"S":"kept"}},` +
		`"OldImage":{"id":{"S":"kept"},"a":` + attribute + `}}}`
}

func TestOutsizedRecordTakesBoundedMemory(t *testing.T) {
	const size = 16<<20 - 1000 // Just under the limit for a record.
	list := func(kind, element string, n int) string {
		return `{"` + kind + `":[` + strings.Repeat(element+",", n-1) + element + `]}`
	}
	filled := func(kind, element string) string { return list(kind, element, size/(len(element)+1)) }
	var members []string
	for i := range size / 20 {
		members = append(members, fmt.Sprintf(`"%d":{"S":""}`, i))
	}
	const array, archived, quarantined = "a:array<string>", `"archived":1`, `"quarantined":1`
	limits := map[string]int{archived: 450, quarantined: 150} // MB in all, of which only a part is live at once.
	for _, c := range []struct{ name, columns, attribute, want string }{
		{"a list of nulls", "", filled("L", `{"NULL":true}`), quarantined},
		{"a list of bare digits", "", filled("L", `1`), quarantined},
		{"a set of empty strings", array, filled("SS", `""`), quarantined},
		{"a set of huge numbers", "", filled("NS", `"+1E999"`), quarantined},
		{"a set of numbers that expand", array, list("NS", `"1E125"`, 220_000), archived},
		{"a wide map", "", `{"M":{` + strings.Join(members, ",") + `}}`, quarantined},
		{"a list of strings", array, list("L", `{"S":"`+strings.Repeat("s", 28)+`"}`, 440_000), archived},
		{"a string with an escape", "a:string", `{"S":"\/\n` + strings.Repeat("s", size) + `"}`, archived},
	} {
		megabytes, output := megabytesAllocated(t, kinesisExpiry(c.attribute),
			"ingest", "-", "--archive", t.TempDir(), "--columns", c.columns, "--json")
		if limit := limits[c.want]; megabytes > limit || !strings.Contains(output, c.want) {
			t.Errorf("%s: allocated %d MB, want at most %d and %s: %.500s", c.name, megabytes, limit, c.want, output)
		}
	}
}

func TestFindLoadsNoErasureThatIsDone(t *testing.T) {
	dir := t.TempDir()
	runFor := func(want, stdin string, args ...string) int {
		t.Helper()
		megabytes, output := megabytesAllocated(t, stdin, append(args, "--archive", dir)...)
		if !strings.Contains(output, want) {
			t.Fatalf("%v printed %.500q, want %q", args, output, want)
		}
		return megabytes
	}
	runFor(`"archived":1`, kinesisExpiry(`{"N":"1"}`), "ingest", "-", "--json")
	runFor("", "", "compact")
	before := runFor(`"pk":"kept"`, "", "find", "--pk", "kept", "--json")
	var keys strings.Builder
	for i := range 100_000 {
		fmt.Fprintln(&keys, i)
	}
	runFor("Erased", keys.String(), "erase", "--keys", "-", "--yes")
	if after := runFor(`"pk":"kept"`, "", "find", "--pk", "kept", "--json"); after > before+1 {
		t.Errorf("find allocated %d MB, and %d MB after 100,000 other keys were erased", before, after)
	}
}
