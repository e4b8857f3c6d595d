//go:build e2e

package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

// iamStack is a stack whose resources have names as AWS would give them, so that a simulator can read its policies.
type iamStack struct {
	cfnStack
	name string
	// places has the ARN that each name in braces stands for.
	places map[string]string
	// identities and resourcePolicies hold indexes of the simulation's documents, by principal and by ARN.
	identities       map[string]identity
	resourcePolicies map[string]int
}

type identity struct{ policies, boundary []int }

// arn returns the ARN of a resource in the stack's account and Region.
func (s cfnStack) arn(service, resource string) string {
	return strings.Join([]string{
		"arn", s.values["AWS::Partition"], service, s.values["AWS::Region"], s.values["AWS::AccountId"], resource,
	}, ":")
}

func (s cfnStack) s3ARN(url string) string {
	return "arn:" + s.values["AWS::Partition"] + ":s3:::" + strings.Trim(strings.TrimPrefix(url, "s3://"), "/")
}

func (s cfnStack) output(name string) string { return s.text(s.template.Outputs[name].Value) }

// nameResources gives a value to each reference that a policy can hold.
func (s cfnStack) nameResources() {
	_, nameAndID, _ := strings.Cut(s.values["AWS::StackId"], "/")
	s.values["AWS::StackId"] = s.arn("cloudformation", "stack/"+nameAndID)
	for id, resource := range s.template.Resources {
		switch resource.Type {
		case "AWS::S3::Bucket":
			s.values[id] = strings.ToLower(id)
			s.values[id+".Arn"] = s.s3ARN(s.values[id])
		case "AWS::DynamoDB::Table":
			s.values[id+".Arn"] = s.arn("dynamodb", "table/"+id)
			s.values[id+".StreamArn"] = s.arn("dynamodb", "table/"+id+"/stream/2026-11-02T08:15:00.000")
		case "AWS::Logs::LogGroup":
			s.values[id+".Arn"] = s.arn("logs", "log-group:"+strings.TrimSuffix(id, "LogGroup")+":*")
		case "AWS::Lambda::Function":
			s.values[id+".Arn"] = s.arn("lambda", "function:"+id)
		case "AWS::StepFunctions::StateMachine":
			s.values[id] = s.arn("states", "stateMachine:"+id)
			s.values[id+".Name"] = id
		case "AWS::SNS::Topic":
			s.values[id] = s.arn("sns", id)
		case alarmType:
			s.values[id+".Arn"] = s.arn("cloudwatch", "alarm:"+s.values["AWS::StackName"]+"-"+id)
		}
	}
}

// stackPlaces works from the outputs and parameters, which is what the programs are told, and not from the policies.
// A key or a topic that the stack lacks is empty.
func stackPlaces(s cfnStack) map[string]string {
	bucket, _, _ := strings.Cut(strings.TrimPrefix(s.output("ArchiveUrl"), "s3://"), "/")
	stream := s.output("StreamArn")
	table := s.arn("dynamodb", "table/"+s.output("TableName"))
	topic := s.values["AlarmTopicArn"]
	if s.has("AlarmEmailTopic") {
		topic = s.values["AlarmEmailTopic"]
	}
	return map[string]string{
		"{topic}":      topic,
		"{archive}":    s.s3ARN(s.output("ArchiveUrl")),
		"{bucket}":     s.s3ARN(bucket),
		"{failures}":   s.s3ARN(s.output("FailureUrl")),
		"{table}":      strings.Replace(table, accountOf(table), accountOf(stream), 1),
		"{stream}":     stream,
		"{stack}":      s.values["AWS::StackId"],
		"{anyStack}":   s.arn("cloudformation", "stack/other/1"),
		"{catalog}":    s.arn("glue", "catalog"),
		"{database}":   s.arn("glue", "database/"+s.output("Database")),
		"{view}":       s.arn("glue", "table/"+s.output("Database")+"/"+s.output("View")),
		"{workGroup}":  s.arn("athena", "workgroup/"+s.output("WorkGroup")),
		"{mapping}":    s.arn("lambda", "event-source-mapping:"+s.output("MappingId")),
		"{worker}":     s.arn("lambda", "function:WorkerFunction"),
		"{reader}":     s.arn("lambda", "function:ReaderFunction"),
		"{machine}":    s.arn("states", "stateMachine:JobStateMachine"),
		"{execution}":  s.arn("states", "execution:JobStateMachine"),
		"{logs}":       s.arn("logs", "log-group:"),
		"{bucketKey}":  s.values["KmsKeyArn"],
		"{tableKey}":   s.values["TableKmsKeyArn"],
		"{streamKey}":  s.values["KinesisKmsKeyArn"],
		"{catalogKey}": s.values["CatalogKmsKeyArn"],
	}
}

func accountOf(arn string) string {
	if fields := strings.Split(arn, ":"); len(fields) > 4 {
		return fields[4]
	}
	return ""
}

// expand turns an access's resource into an ARN.
func (s iamStack) expand(resource string) string {
	place, rest, found := strings.Cut(resource, "}")
	if !found {
		return resource
	}
	arn, known := s.places[place+"}"]
	if !known {
		s.t.Fatalf("%s is not in stackPlaces", resource)
	}
	return arn + rest
}

// abridge is the reverse of expand, so that a right has the same name in every stack.
func (s iamStack) abridge(arn string) string {
	for _, place := range []string{"{bucket}", "{stream}"} { // They can begin like another place.
		if arn == s.places[place] {
			return place
		}
	}
	if strings.HasPrefix(arn, s.places["{archive}"]+"/") {
		return "{archive}" + strings.TrimPrefix(arn, s.places["{archive}"])
	}
	for _, place := range slices.Sorted(maps.Keys(s.places)) {
		if rest, found := strings.CutPrefix(arn, s.places[place]); found && s.places[place] != "" {
			return place + rest
		}
	}
	return strings.NewReplacer(s.values["AWS::Partition"]+":", "aws:", s.values["AWS::Region"], region).Replace(arn)
}

// question is a request as the simulator takes it. Policies are indexes of the simulation's documents.
type question struct {
	Principal, Action, Resource, Owner   string
	Context                              map[string]string
	Policies, Boundary, ResourcePolicies []int
}

type verdict struct {
	Result    string   // Allowed, ImplicitlyDenied, ExplicitlyDenied, or the simulator's complaint
	GrantedOn []string // the resources, as the policies write them, whose statements allow it
}

// simulation gathers questions for one run of @cloud-copilot/iam-simulate.
type simulation struct {
	Documents []json.RawMessage
	Questions []question
	handlers  []func(verdict)
}

func (sim *simulation) document(t *testing.T, document any) int {
	text, err := json.Marshal(document)
	check(t, err)
	sim.Documents = append(sim.Documents, text)
	return len(sim.Documents) - 1
}

// deploy reads the policies of a stack with these parameters.
func (sim *simulation) deploy(t *testing.T, template cfnTemplate, name, parameters string) iamStack {
	stack := template.with(t, stackValues(parameters))
	stack.nameResources()
	s := iamStack{stack, name, stackPlaces(stack), map[string]identity{}, map[string]int{}}
	for id := range template.Resources {
		if holders := s.policyHolders(id); holders != nil {
			s.identities[id] = sim.identity(s, id, holders)
		}
	}
	sim.addResourcePolicies(s)
	return s
}

// policyHolders returns the resources that hold the policies of a role, or of a managed policy that is for people.
func (s cfnStack) policyHolders(id string) []string {
	if _, forPeople := s.template.Outputs[id+"Arn"]; forPeople && s.isA(id, "AWS::IAM::ManagedPolicy") {
		return []string{id}
	}
	if !s.isA(id, "AWS::IAM::Role") {
		return nil
	}
	holders := []string{id}
	attached, _ := s.property(id, "ManagedPolicyArns").([]any)
	for other := range s.template.Resources {
		var roles []any
		if s.isA(other, "AWS::IAM::Policy") {
			roles = cfnAs[[]any](s.t, s.property(other, "Roles"))
		}
		if slices.Contains(attached, any(other)) || slices.Contains(roles, any(id)) {
			holders = append(holders, other)
		}
	}
	return holders
}

func (s cfnStack) isA(id, resourceType string) bool {
	return s.template.Resources[id].Type == resourceType && s.has(id)
}

func (sim *simulation) identity(s iamStack, id string, holders []string) (found identity) {
	for _, holder := range holders {
		policies, isRole := s.property(holder, "Policies").([]any)
		if !isRole {
			policies = []any{s.property(holder, "")}
		}
		for _, policy := range policies {
			document := cfnAs[map[string]any](s.t, policy)["PolicyDocument"]
			found.policies = append(found.policies, sim.document(s.t, document))
		}
	}
	if s.property(id, "PermissionsBoundary") != nil {
		boundary := allowing(row{"Action": boundaryActions, "Resource": "*"})
		found.boundary = []int{sim.document(s.t, boundary)}
	}
	return found
}

// boundaryActions are what the company's boundary allows.
var boundaryActions = []string{
	"cloudformation:DescribeStacks", "cloudwatch:*", "dynamodb:*", "glue:*", "kinesis:*", "kms:*", "lambda:*", "logs:*",
	"s3:*", "states:*",
}

func allowing(statement row) row {
	statement["Effect"] = "Allow"
	return row{"Version": "2012-10-17", "Statement": []row{statement}}
}

// addResourcePolicies gives the stack's buckets their policies, and each key the default one, which defers to IAM.
// Whatever another account owns has the policy that ttlarchive prints for it.
func (sim *simulation) addResourcePolicies(s iamStack) {
	account := s.values["AWS::AccountId"]
	for id := range s.template.Resources {
		if s.isA(id, "AWS::S3::BucketPolicy") {
			bucket := s.s3ARN(s.text(s.property(id, "Bucket")))
			s.resourcePolicies[bucket] = sim.document(s.t, s.property(id, "PolicyDocument"))
		}
	}
	for place, arn := range s.places {
		switch {
		case arn == "" || place == "{archive}":
		case s.owner(arn) != account:
			resource := arn
			if place == "{bucket}" {
				resource = s.output("ArchiveUrl")
			}
			printed := ttlarchive(s.t, "policy", resource, "--account", account, "--operators")
			s.resourcePolicies[arn] = sim.document(s.t, json.RawMessage(printed))
		case strings.HasSuffix(place, "Key}"):
			s.resourcePolicies[arn] = sim.document(s.t, allowing(row{
				"Principal": row{"AWS": account}, "Action": "kms:*", "Resource": "*",
			}))
		}
	}
}

func (s iamStack) owner(arn string) string {
	if strings.HasPrefix(arn+"/", s.places["{bucket}"]+"/") {
		return cmp.Or(s.values["ExistingBucketAccount"], s.values["AWS::AccountId"])
	}
	return cmp.Or(accountOf(arn), s.values["AWS::AccountId"])
}

// keyUsers are the services that call KMS for a principal.
var keyUsers = map[string]string{
	"{bucketKey}": "s3", "{tableKey}": "dynamodb", "{streamKey}": "kinesis", "{catalogKey}": "glue",
}

// question adds to an access what AWS would know of it.
func (s iamStack) question(a access) question {
	arn := s.expand(a.resource)
	q := question{
		Principal: "arn:" + s.values["AWS::Partition"] + ":iam::" + s.values["AWS::AccountId"] + ":role/" + a.principal,
		Action:    a.action,
		Resource:  arn,
		Owner:     s.owner(arn),
		Policies:  s.identities[a.principal].policies,
		Boundary:  s.identities[a.principal].boundary,
	}
	q.Context = map[string]string{
		"aws:SecureTransport": "true", "aws:PrincipalArn": q.Principal, "s3:ResourceAccount": q.Owner,
		"aws:PrincipalAccount": s.values["AWS::AccountId"],
	}
	if service := keyUsers[a.resource]; service != "" && a.action != "kms:DescribeKey" {
		q.Context["kms:ViaService"] = service + "." + s.values["AWS::Region"] + ".amazonaws.com"
	}
	holder := arn
	if strings.HasPrefix(a.action, "s3:") {
		holder, _, _ = strings.Cut(arn, "/")
	}
	if strings.HasPrefix(a.action, "s3:ListBucket") {
		q.Resource = holder
		if prefix, isListing := strings.CutPrefix(arn, holder+"/"); isListing {
			q.Context["s3:prefix"] = prefix
		}
	}
	if policy, found := s.resourcePolicies[holder]; found {
		q.ResourcePolicies = []int{policy}
	}
	return q
}

// ask has run call handle with the verdict.
func (sim *simulation) ask(q question, handle func(verdict)) {
	sim.Questions = append(sim.Questions, q)
	sim.handlers = append(sim.handlers, handle)
}

func (sim *simulation) run(t *testing.T) {
	t.Helper()
	node := os.Getenv("NODE")
	modules := os.Getenv("IAM_MODULES")
	if node == "" || modules == "" {
		t.Fatal("NODE and IAM_MODULES are not set; make e2e installs the simulator and sets them")
	}
	input, err := json.Marshal(sim)
	check(t, err)
	cmd := command(t.Context(), []string{"NODE_PATH=" + modules}, node, "testdata/iam/simulate.js")
	cmd.Stdin = bytes.NewReader(input)
	verdicts := decodeAll[verdict](t, output(t, cmd))
	if len(verdicts) != len(sim.Questions) {
		t.Fatalf("the simulator gave %d verdicts on %d questions", len(verdicts), len(sim.Questions))
	}
	for i, handle := range sim.handlers {
		handle(verdicts[i])
	}
}
