package check

import (
	"cmp"
	"context"
	"slices"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/format"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/stream"
)

// maxListed bounds the count of waiting objects.
const maxListed = 1000

// Stack is what a deployed stack's outputs name.
type Stack struct {
	Table, StreamARN, MappingID, Function string
	Archive, Failures                     store.Store
}

// stackOutputs are those that every stack has, of any release and with any parameters.
var stackOutputs = []string{"TableName", "MappingId", "ArchiverFunctionName", "FailureUrl", "ArchiveUrl", "StreamArn"}

// Opener opens the store at a URL.
type Opener func(ctx context.Context, url string) (store.Store, error)

// OpenStack finds the parts of a stack through its outputs.
func OpenStack(
	ctx context.Context,
	output func(ctx context.Context, name string) (string, error),
	open Opener,
) (Stack, error) {
	outputs := map[string]string{}
	for _, name := range stackOutputs {
		value, err := output(ctx, name)
		if err != nil {
			return Stack{}, err
		}
		outputs[name] = value
	}
	stored, err := open(ctx, outputs["ArchiveUrl"])
	if err != nil {
		return Stack{}, err
	}
	failures, err := open(ctx, outputs["FailureUrl"])
	if err != nil {
		return Stack{}, err
	}
	return Stack{
		Table:     outputs["TableName"],
		StreamARN: outputs["StreamArn"],
		MappingID: outputs["MappingId"],
		Function:  outputs["ArchiverFunctionName"],
		Archive:   stored,
		Failures:  failures,
	}, nil
}

// Stack checks a deployed stack and its table. If the table's TTL is still off, it
// samples the items by the stack's TtlAttribute, and says whether TTL can be turned on.
func (c Checker) Stack(ctx context.Context, s Stack) *Report {
	c.deployed = true
	c.TTLAttribute = ""
	if m, err := archive.LoadManifest(ctx, s.Archive); err == nil && m.Stored() { // otherwise checkSettings reports why
		c.TTLAttribute = cmp.Or(m.Settings.TTLAttribute, settings.TTLAttribute.Default)
	}
	r := c.checkParts(ctx, s)
	if !r.ttlOff {
		return r
	}
	reading := slices.ContainsFunc(r.Lines, func(line Line) bool {
		return line.Check == "mapping" && line.Status == OK
	})
	if !reading || r.Count(Finding) > 0 || c.TTLAttribute == "" {
		// A finding, since a script may turn TTL on after exit 0.
		r.add("ready", Finding, "leave TTL off: act on the lines above, and run this again")
		return r
	}
	r.add("ready", OK, "the stack reads the table's stream, so TTL can be turned on")
	r.Steps = []Step{{Title: "Turn TTL on:", Commands: []string{c.enableTTLCommand(s.Table, c.TTLAttribute)}}}
	return r
}

// checkParts checks the table, the settings, the mapping and what waits to be replayed.
func (c Checker) checkParts(ctx context.Context, s Stack) *Report {
	r := &Report{Table: s.Table}
	c.kinesis = stream.IsKinesis(s.StreamARN)
	if c.table.Name == "" { // All has found it already
		var err error
		c.table, err = livetable.OfStream(s.Table, s.StreamARN).FromCaller(ctx, c.AWS)
		if err != nil {
			r.add("table", Finding, "not checked: %v", err)
			return r
		}
	}
	if t, err := c.checkTable(ctx, r); err != nil {
		r.lookUpFailed("table", Finding, "dynamodb:DescribeTable on a table that exists", err)
	} else {
		c.checkSettings(ctx, r, s.Archive, t)
	}
	c.checkMapping(ctx, r, s)
	c.checkLag(ctx, r, s.Function)
	checkWaiting(ctx, r, "failures", s.Failures, "", "run ttlarchive replay, which names any that it cannot recover")
	checkWaiting(ctx, r, "quarantine", s.Archive, format.QuarantinePrefix,
		"each gives its cause: fix that, then run ttlarchive replay")
	return r
}

// checkSettings compares the stack's settings with the table.
func (c Checker) checkSettings(ctx context.Context, r *Report, stored store.Store, t table) {
	m, err := archive.LoadManifest(ctx, stored)
	if err != nil {
		r.lookUpFailed("settings", Finding, "s3:GetObject", err)
		return
	}
	if !m.Stored() {
		r.add("settings", Finding, "%s is missing: restore it, or deploy with a changed setting to write it again",
			stored.URL(format.ManifestKey))
		return
	}
	before := len(r.Lines)
	compare := func(field *settings.Field, want string) {
		if have := cmp.Or(*field.In(&m.Settings), field.Default); have != want {
			r.add("settings", Finding, "%s is %q, but the table needs %q: deploy with that",
				field.Parameter, have, want)
		}
	}
	compare(settings.PartitionKey, t.partitionKey)
	compare(settings.SortKey, t.sortKey)
	if t.global && m.Settings.Deletes != string(settings.DeletesAll) {
		compare(settings.DeletesField, string(settings.DeletesInferred))
	}
	if c.elsewhere() {
		r.add("settings", Unknown, "TtlAttribute is %q, which cannot be compared from this account", t.ttlAttribute)
	} else if t.ttlAttribute == "" {
		r.add("settings", Unknown, "TtlAttribute is not checked: put TTL in order, and run this again")
	} else if have := cmp.Or(m.Settings.TTLAttribute, settings.TTLAttribute.Default); have != t.ttlAttribute {
		r.add("settings", Finding, "TtlAttribute is %q, but the table needs %q: deploy with that, "+
			"then run ttlarchive compact --rewrite to fill expires_at where it is null", have, t.ttlAttribute)
	}
	if len(r.Lines) == before {
		r.add("settings", OK, "the keys, TtlAttribute and Deletes fit the table")
	}
	c.checkPaths(ctx, r, m.Settings)
}

func checkWaiting(ctx context.Context, r *Report, check string, place store.Store, prefix, remedy string) {
	objects := 0
	bound := ""
	for _, err := range place.List(ctx, prefix) {
		if err != nil {
			r.lookUpFailed(check, Finding, "s3:ListBucket", err)
			return
		}
		objects++
		if objects == maxListed {
			bound = " or more"
			break
		}
	}
	if objects == 0 {
		r.add(check, OK, "nothing is waiting")
	} else {
		r.add(check, Finding, "objects waiting in %s: %d%s; %s", place.URL(prefix), objects, bound, remedy)
	}
}
