package check

import (
	"cmp"
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/catalog"
	"ttlarchive/internal/format"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/stream"
)

// Stack is a deployed stack, with what its outputs name.
type Stack struct {
	Name                                  string
	Table, StreamARN, MappingID, Function string
	Archive, Failures                     store.Store
	Parameters                            map[string]string
}

// stackOutputs are those that every stack has, of any release and with any parameters.
var stackOutputs = []string{"TableName", "MappingId", "ArchiverFunctionName", "FailureUrl", "ArchiveUrl", "StreamArn"}

// lackingOutput returns "" for an archiver's stack.
func lackingOutput(outputs map[string]string) string {
	for _, name := range stackOutputs {
		if outputs[name] == "" {
			return name
		}
	}
	return ""
}

// Opener opens the store at a URL.
type Opener func(ctx context.Context, url string) (store.Store, error)

// OpenStack finds the parts of a stack through its outputs.
func OpenStack(ctx context.Context, described types.Stack, open Opener) (Stack, error) {
	name := aws.ToString(described.StackName)
	outputs := catalog.Outputs(described)
	if lacking := lackingOutput(outputs); lacking != "" {
		return Stack{}, catalog.NoOutput(name, lacking)
	}
	parameters := map[string]string{}
	for _, parameter := range described.Parameters {
		parameters[aws.ToString(parameter.ParameterKey)] = aws.ToString(parameter.ParameterValue)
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
		Name:       name,
		Table:      outputs["TableName"],
		StreamARN:  outputs["StreamArn"],
		MappingID:  outputs["MappingId"],
		Function:   outputs["ArchiverFunctionName"],
		Archive:    stored,
		Failures:   failures,
		Parameters: parameters,
	}, nil
}

// Stack checks a deployed stack, its table and its archive. The stack is healthy if the report's Verdict is OK.
// If the table's TTL is still off, it samples the items by the stack's TtlAttribute, and says whether TTL can be
// turned on.
func (c Checker) Stack(ctx context.Context, s Stack) *Report {
	c.deployed = true
	c.TTLAttribute = ""
	if m, err := archive.LoadManifest(ctx, s.Archive); err == nil && m.Stored() { // otherwise checkSettings reports why
		c.TTLAttribute = cmp.Or(m.Settings.TTLAttribute, settings.TTLAttribute.Default)
	}
	r := &Report{Table: s.Table, State: &State{}}
	r.together(
		func(r *Report) { c.checkWayIn(ctx, r, s) },
		func(r *Report) { c.checkLag(ctx, r, s.Function) },
		func(r *Report) { checkFailures(ctx, r, s.Failures) },
		func(r *Report) { checkQuarantine(ctx, r, s.Archive) },
		func(r *Report) { c.checkArchive(ctx, r, s) },
		func(r *Report) { c.checkMonitoring(ctx, r, s.Name) },
	)
	checkIceberg(r, s.Parameters)
	if r.ttlOff {
		c.checkReady(r, s.Table)
	}
	r.conclude()
	return r
}

func (c Checker) checkReady(r *Report, table string) {
	if r.Err() != nil || c.TTLAttribute == "" {
		r.add("ready", Finding, "leave TTL off: act on the lines above, and run this again")
		return
	}
	r.add("ready", OK, "the stack reads the table's stream, so TTL can be turned on")
	r.Steps = []Step{{Title: "Turn TTL on:", Commands: []string{c.enableTTLCommand(table, c.TTLAttribute)}}}
}

// checkWayIn checks the table, the settings and the mapping.
func (c Checker) checkWayIn(ctx context.Context, r *Report, s Stack) {
	c.kinesis = stream.IsKinesis(s.StreamARN)
	if c.table.Name == "" { // All has found it already
		var err error
		c.table, err = livetable.OfStream(s.Table, s.StreamARN).FromCaller(ctx, c.AWS)
		if err != nil {
			r.add("table", Finding, "not checked: %v", err)
			return
		}
	}
	if t, err := c.checkTable(ctx, r); err != nil {
		r.lookUpFailed("table", Finding, "dynamodb:DescribeTable", err)
	} else {
		c.checkSettings(ctx, r, s.Archive, t)
	}
	c.checkMapping(ctx, r, s)
}

// checkIceberg gives only advice, since no row is at risk, and other engines may read the table.
func checkIceberg(r *Report, parameters map[string]string) {
	if parameters["Iceberg"] == settings.On && parameters["LakeFormation"] == "registered" {
		r.add("iceberg", Advice, "with Iceberg=on and LakeFormation=registered, Athena very likely cannot read "+
			"the Iceberg table, whose files lie outside its folder: query the view, or deploy with Iceberg=off")
	}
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
