//go:build e2e

package e2e

import (
	"flag"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// accessList makes an access of each principal, action and resource. Each argument is a list of words.
func accessList(principals, actions, resources string) (accesses []access) {
	for principal := range strings.FieldsSeq(principals) {
		for action := range strings.FieldsSeq(actions) {
			for resource := range strings.FieldsSeq(resources) {
				accesses = append(accesses, access{principal, action, resource})
			}
		}
	}
	return accesses
}

// matches tells whether a pattern covers a whole text, which is an access or a right.
func matches(pattern, text string) bool {
	return regexp.MustCompile("^(?:" + pattern + ")$").MatchString(text)
}

// sentByAWS are the requests that a service sends under a principal's rights, by its documentation. No stand-in does.
var sentByAWS = slices.Concat(
	// The event source mapping.
	accessList("ArchiverRole", "dynamodb:DescribeStream dynamodb:GetShardIterator dynamodb:GetRecords "+
		"kinesis:DescribeStream kinesis:DescribeStreamSummary kinesis:ListShards kinesis:GetShardIterator "+
		"kinesis:GetRecords", "{stream}"),
	accessList("ArchiverRole", "dynamodb:ListStreams kinesis:ListStreams", "*"),
	accessList("ArchiverRole", "s3:PutObject", "{failures}/aws/lambda/batch"),
	accessList("ArchiverRole", "s3:ListBucket", "{failures}"),
	// The Distributed Map.
	accessList("JobStateMachineRole", "states:StartExecution", "{machine}"),
	accessList("JobStateMachineRole", "states:DescribeExecution states:StopExecution",
		"{execution}:job {execution}/Units:unit"),
	// An application.
	accessList("ReaderPolicy", "lambda:InvokeFunction", "{reader}"),
	// A query in Athena.
	accessList("QueryPolicy", "athena:GetWorkGroup athena:StartQueryExecution athena:GetQueryExecution "+
		"athena:GetQueryResults", "{workGroup}"),
	accessList("QueryPolicy", "glue:GetDatabase", "{catalog} {database}"),
	accessList("QueryPolicy", "glue:GetTable glue:GetPartitions",
		"{catalog} {database} {view} {view}_raw {view}_outlying {view}_iceberg"),
	accessList("QueryPolicy", "s3:GetBucketLocation", "{bucket}"),
	accessList("QueryPolicy", "s3:ListBucket", "{archive}/data/dt=0/"),
	accessList("QueryPolicy", "s3:GetObject", "{archive}/data/dt=0/0.parquet {archive}/iceberg/metadata/0.avro"),
)

// keyUses are the calls to KMS that a request causes, if the stack has that key.
var keyUses = []struct{ request, actions, key string }{
	{`s3:GetObject(Version)?`, "kms:Decrypt", "{bucketKey}"},
	{`s3:PutObject`, "kms:GenerateDataKey kms:Decrypt", "{bucketKey}"},
	{`dynamodb:(GetRecords|Scan|Query|\w+Item)`, "kms:Decrypt", "{tableKey}"},
	{`kinesis:GetRecords`, "kms:Decrypt", "{streamKey}"},
	{`glue:\w+`, "kms:Decrypt kms:Encrypt kms:GenerateDataKey", "{catalogKey}"},
}

// sentOnlyIf gives the options under which an access can occur. Any other must be allowed in every stack.
var sentOnlyIf = []struct {
	accesses string
	holds    func(iamStack) bool
}{
	{`\w+ kinesis:.*|.*KinesisStreamingDestination .*`, iamStack.readsKinesis},
	{`\w+ dynamodb:(ListStreams .*|\w+ {stream})`, func(s iamStack) bool { return !s.readsKinesis() }},
	{`\w+ states:.*`, func(s iamStack) bool { return s.has("JobStateMachine") }},
	{
		`MaintainerRole (lambda:\w+|logs:FilterLogEvents|cloudwatch:GetMetricStatistics) .*`,
		func(s iamStack) bool { return s.values["Monitoring"] == "essential" },
	},
	{`CatalogRole s3:(Get|Delete)ObjectVersion .*`, func(s iamStack) bool { return s.has("ArchiveBucket") }},
	{`ReaderRole dynamodb:.*`, func(s iamStack) bool { return s.values["ReaderTable"] == "on" }},
	{`QueryPolicy .*iceberg.*`, func(s iamStack) bool { return s.values["Iceberg"] == "on" }},
	// DynamoDB refuses these to another account whatever a policy says, and the programs do without.
	{
		`\w+ dynamodb:Describe(TimeToLive|KinesisStreamingDestination) .*`,
		func(s iamStack) bool { return accountOf(s.places["{table}"]) == s.values["AWS::AccountId"] },
	},
}

func (s iamStack) readsKinesis() bool { return s.values["KinesisStreamArn"] != "" }

// grantedByUsers are the accesses of the tests for which the manual tells users to add a right.
var grantedByUsers = []string{
	`OperatorPolicy s3:\w+ {bucket}/exports.*`, // an export to import
}

// needs returns the accesses that this stack must allow, with those that they cause.
func (s iamStack) needs(accesses []access) []access {
	for _, condition := range sentOnlyIf {
		if !condition.holds(s) {
			accesses = without(accesses, condition.accesses)
		}
	}
	needed := map[access]bool{}
	for _, a := range accesses {
		needed[a] = true
	}
	for _, use := range keyUses {
		request := regexp.MustCompile("^" + use.request + "$")
		for _, a := range accesses {
			if request.MatchString(a.action) {
				for _, caused := range accessList(a.principal, use.actions, use.key) {
					needed[caused] = true
				}
			}
		}
	}
	for id := range s.template.Resources {
		if name, isFunction := strings.CutSuffix(id, "Function"); isFunction {
			const logging = "logs:CreateLogStream logs:PutLogEvents"
			for _, a := range accessList(name+"Role", logging, "{logs}"+name+":log-stream:0") {
				needed[a] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Collect(maps.Keys(needed)), func(a access) bool {
		_, hasPrincipal := s.identities[a.principal]
		_, isDeclared := s.template.Resources[a.principal]
		return isDeclared && !hasPrincipal || s.expand(a.resource) == ""
	})
}

func without(accesses []access, pattern string) []access {
	unwanted := regexp.MustCompile("^(?:" + pattern + ")$")
	return slices.DeleteFunc(slices.Clone(accesses), func(a access) bool { return unwanted.MatchString(a.String()) })
}

// iamStacks has the default stack, one for each option, and two with the last option of every choice.
func iamStacks(t *testing.T, sim *simulation) []iamStack {
	template := translateTemplate(t)
	stacks := []iamStack{sim.deploy(t, template, "the defaults", "")}
	var last []string
	for i, choices := range stackChoices {
		for _, choice := range choices[1:] {
			stacks = append(stacks, sim.deploy(t, template, choice.name, choice.values))
		}
		if i > 0 {
			last = append(last, choices[len(choices)-1].values)
		}
	}
	lastOptions := strings.Join(last, " ") + " MaxWorkers=100" // 0 would leave things out
	// The ARNs among the options are of this partition, and a key serves only its own Region.
	lastOptions += " AWS::Partition=aws AWS::Region=" + region
	sources := stackChoices[0]
	ownKinesis := strings.Replace(sources[len(sources)-1].values, accountOf(changes), accountOf(ordersStream), 1)
	return append(stacks,
		sim.deploy(t, template, "everything", lastOptions),
		sim.deploy(t, template, "everything, from the account's own Kinesis", lastOptions+" "+ownKinesis))
}

// findings gathers the stacks in which each thing is wrong, so that it is reported once.
type findings map[string][]string

func (f findings) add(s iamStack, finding string) { f[finding] = append(f[finding], s.name) }

func (f findings) report(t *testing.T) {
	t.Helper()
	for _, finding := range slices.Sorted(maps.Keys(f)) {
		t.Errorf("%s, in %d stacks, first with %s", finding, len(f[finding]), f[finding][0])
	}
}

// TestRightsSuffice judges what the other tests of this run have sent.
func TestRightsSuffice(t *testing.T) {
	t.Parallel() // So it waits for all the others, which are not.
	recorded, err := recording.accesses()
	check(t, err)
	accesses := without(slices.Concat(recorded, sentByAWS), strings.Join(grantedByUsers, "|"))

	var sim simulation
	denied := findings{}
	isUsed := map[string]bool{} // by right
	stacks := iamStacks(t, &sim)
	for _, s := range stacks {
		for _, right := range s.rights() {
			isUsed[right] = false
		}
		for _, a := range s.needs(accesses) {
			sim.ask(s.question(a), func(v verdict) {
				if v.Result != "Allowed" {
					denied.add(s, a.String()+": "+v.Result)
				}
				for _, resource := range v.GrantedOn {
					isUsed[access{a.principal, a.action, s.abridge(resource)}.String()] = true
				}
			})
		}
	}
	sim.run(t)
	t.Logf("%d kinds of request were recorded, and %d questions asked of %d stacks",
		len(recorded), len(sim.Questions), len(stacks))
	denied.report(t)

	// Only a run of all tests can tell that nothing uses a right.
	if flag.Lookup("test.run").Value.String()+flag.Lookup("test.skip").Value.String() == "" {
		checkUnusedRights(t, isUsed)
	}
}

// rights lists each pair of an action and a resource that the stack allows to a principal.
func (s iamStack) rights() (rights []string) {
	for principal := range s.identities {
		for _, holder := range s.policyHolders(principal) {
			for _, grant := range s.grants(holder) {
				if words := strings.Fields(grant); len(words) > 1 && !strings.HasPrefix(grant, "Deny/") {
					rights = append(rights, access{principal, words[0], s.abridge(words[1])}.String())
				}
			}
		}
	}
	return rights
}

func checkUnusedRights(t *testing.T, isUsed map[string]bool) {
	t.Helper()
	rights := slices.Sorted(maps.Keys(isUsed))
	unexplained := slices.DeleteFunc(slices.Clone(rights), func(right string) bool { return isUsed[right] })
	for _, kept := range keptUnused {
		isKept := func(right string) bool { return matches(kept.rights, right) }
		if !slices.ContainsFunc(rights, isKept) {
			t.Errorf("no stack has the right %s: take it out of keptUnused", kept.rights)
		}
		for _, right := range unexplained {
			if isKept(right) {
				t.Logf("unused: %s: %s", right, kept.reason)
			}
		}
		unexplained = slices.DeleteFunc(unexplained, isKept)
	}
	for _, right := range unexplained {
		t.Errorf("nothing used %s: remove the right, test what needs it, or give a reason in keptUnused", right)
	}
}

const (
	s3Reads   = "s3:GetObject s3:GetObjectVersion"
	s3Lists   = "s3:ListBucket s3:ListBucketVersions"
	s3Deletes = "s3:DeleteObject s3:DeleteObjectVersion"
	s3Writes  = "s3:PutObject " + s3Deletes

	markers     = " {archive}/erasures/0.json {archive}/tombstones/0/0.parquet"
	rawRecords  = " {archive}/quarantine/dt=0/0.json {archive}/undo/quarantine/dt=0/0.json {failures}/aws/lambda/batch"
	dataFile    = " {archive}/data/dt=0/0.parquet"
	keptFile    = " {archive}/undo/data/dt=0/0.parquet"
	bookkeeping = " {archive}/archive.json {archive}/ledger/months/0.json {archive}/state/maintainer.json"
	anyObject   = markers + rawRecords + dataFile + keptFile + bookkeeping
)

// forbidden gives, for each promise, what a stack must deny.
func (s iamStack) forbidden() map[string][]access {
	everyone := strings.Join(slices.Collect(maps.Keys(s.identities)), " ")
	functions := strings.NewReplacer("OperatorPolicy", "", "QueryPolicy", "").Replace(everyone)
	reader := only(s.has("ReaderRole"), "ReaderRole")
	promises := map[string][]access{
		"the archiver reads nothing": slices.Concat(
			accessList("ArchiverRole", s3Reads, anyObject),
			accessList("ArchiverRole", s3Lists, "{bucket} {archive}/ {archive}/data/"),
			accessList("ArchiverRole", "dynamodb:Scan dynamodb:Query dynamodb:GetItem", "{table}")),
		"the archiver only adds rows": slices.Concat(
			accessList("ArchiverRole", s3Deletes, anyObject),
			accessList("ArchiverRole", s3Writes, markers+bookkeeping)),
		"the data team sees no quarantine, and no row that was removed": slices.Concat(
			accessList("QueryPolicy", s3Reads, rawRecords+markers+keptFile),
			accessList("QueryPolicy", "s3:GetObjectVersion", dataFile),
			accessList("QueryPolicy", s3Lists, "{bucket} {archive}/ {archive}/quarantine/ {archive}/undo/"),
			accessList("QueryPolicy", s3Lists, "{failures}/")),
		"the data team changes nothing": slices.Concat(
			accessList("QueryPolicy", s3Writes, anyObject),
			accessList("QueryPolicy", "glue:UpdateTable glue:DeleteTable", "{view} {view}_raw {view}_iceberg")),
		"the reader changes nothing, and sees no row that was removed": slices.Concat(
			accessList(reader, s3Writes+" s3:GetObjectVersion", anyObject),
			accessList(reader, s3Reads, keptFile+" {failures}/aws/lambda/batch")),
		"nobody deletes a marker": slices.Concat(
			accessList(everyone, s3Deletes, markers),
			accessList(everyone, "s3:PutLifecycleConfiguration s3:PutBucketPolicy s3:PutBucketVersioning", "{bucket}")),
		"only an operator orders an erasure, or writes to the table": slices.Concat(
			accessList(functions, "s3:PutObject", "{archive}/erasures/0.json"),
			accessList(functions, "dynamodb:PutItem dynamodb:UpdateItem dynamodb:DeleteItem", "{table}")),
	}
	if s.values["ReaderTable"] != "on" {
		promises["the reader sees the table only if it is told to"] = accessList(reader,
			"dynamodb:GetItem dynamodb:BatchGetItem dynamodb:Query", "{table}")
	}
	if s.values["ArchivePrefix"] != "" {
		promises["nobody touches an object outside the prefix"] = accessList(everyone, s3Reads+" "+s3Writes,
			"{bucket}/data/dt=0/0.parquet {archive}-other/data/dt=0/0.parquet")
	}
	return promises
}

func TestRightsKeepThePromises(t *testing.T) {
	var sim simulation
	broken := findings{}
	for _, s := range iamStacks(t, &sim) {
		expectDenial := func(promise string, a access, q question) {
			sim.ask(q, func(v verdict) {
				if !strings.HasSuffix(v.Result, "Denied") {
					broken.add(s, promise+", but "+a.String()+": "+v.Result)
				}
			})
		}
		for promise, accesses := range s.forbidden() {
			for _, a := range accesses {
				expectDenial(promise, a, s.question(a))
			}
		}

		archiving := accessList("ArchiverRole", "s3:PutObject", dataFile)[0]
		if s.has("ArchiveBucket") {
			plain := s.question(archiving)
			plain.Context["aws:SecureTransport"] = "false"
			expectDenial("no row travels without TLS", archiving, plain)
		}
		if s.values["ExistingBucketAccount"] != "" {
			taken := s.question(archiving)
			taken.Owner = "999999999999"
			taken.Context["s3:ResourceAccount"] = taken.Owner
			expectDenial("no row follows the bucket's name to another owner", archiving, taken)
		}
	}
	sim.run(t)
	broken.report(t)
}
