//go:build e2e && wrappers

package e2e

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// unpackedRelease packs a release as make dist does, with a line of text for each program, and unpacks its wrappers.
// It returns the folder, and the logical ids of the functions.
func unpackedRelease(t *testing.T) (dir string, functions []string) {
	t.Helper()
	var template struct {
		Resources map[string]struct {
			Type string `yaml:"Type"`
		} `yaml:"Resources"`
	}
	check(t, yaml.Unmarshal([]byte(textOf(t, templateFile)), &template))
	built := t.TempDir()
	for id, resource := range template.Resources {
		if resource.Type == "AWS::Serverless::Function" {
			functions = append(functions, id)
			check(t, os.Mkdir(filepath.Join(built, id), 0o777))
			check(t, os.WriteFile(filepath.Join(built, id, "bootstrap"), []byte(id), 0o666))
		}
	}
	if len(functions) == 0 {
		t.Fatal("the template has no function")
	}

	dir = t.TempDir()
	pack := exec.Command("go", "run", "./release", "template.yaml", "deploy", built, dir)
	pack.Dir = checkout
	output(t, pack)
	output(t, command(t.Context(), nil, "unzip", filepath.Join(dir, "wrappers.zip"), "-d", dir))
	return dir, functions
}

func TestWrapperForTerraform(t *testing.T) {
	release, functions := unpackedRelease(t)
	createStreamingTable(t, "Sessions", "ExpiresAt", "SessionID")
	createStreamingTable(t, "Orders", "ttl", "PK", "SK")

	example := tofuRoot(filepath.Join(release, "terraform", "examples", "many-tables"))
	output(t, example.command(t, "fmt", "-check", "-diff", "-recursive", "../.."))
	example.init(t)
	output(t, example.command(t, "validate"))
	planned := example.plan(t)

	folders := map[string]bool{}
	for key, want := range map[string]map[string]string{
		"sessions": {"StreamArn": "Sessions", "PartitionKey": "SessionID", "TtlAttribute": "ExpiresAt",
			"RetentionDays": "90"},
		"orders": {"StreamArn": "Orders", "PartitionKey": "PK", "SortKey": "SK", "TtlAttribute": "ttl",
			"RetentionDays": "0", "Columns": "UserID:string,Total:decimal(18,2)"},
	} {
		module := fmt.Sprintf("module.archive[%q].", key)
		stack := planned[module+"aws_cloudformation_stack.this"]
		maps.Copy(want, map[string]string{
			"Deletes": "ttl", "Monitoring": "essential", "ExistingDatabase": "archives", "TablePrefix": key + "_",
			"AlarmEmail": alarmEmail,
		})
		if stream := stack.Parameters["StreamArn"]; strings.Contains(stream, ":table/"+want["StreamArn"]+"/stream/") {
			want["StreamArn"] = stream
		}
		checkParameters(t, stack.Parameters, want)
		slices.Sort(stack.Capabilities)
		if !slices.Equal(stack.Capabilities, []string{"CAPABILITY_AUTO_EXPAND", "CAPABILITY_IAM"}) {
			t.Errorf("%s has the capabilities %q", key, stack.Capabilities)
		}

		template := planned[module+"aws_s3_object.template"]
		folders[filepath.Dir(template.Key)] = true
		if want := "https://s3." + region + ".amazonaws.com/artifacts/" + template.Key; stack.TemplateURL != want {
			t.Errorf("%s is made from %q, want %s", key, stack.TemplateURL, want)
		}
		wantTemplate := textOf(t, filepath.Join(release, "template.yaml"))
		for _, id := range functions {
			zip := planned[module+`aws_s3_object.function["`+id+`.zip"]`]
			if textOf(t, filepath.Join(string(example), zip.Source)) != textOf(t, filepath.Join(release, id+".zip")) {
				t.Errorf("%s uploads %s for %s", key, zip.Source, id)
			}
			wantTemplate = strings.Replace(wantTemplate, "CodeUri: "+id+".zip", "CodeUri: s3://artifacts/"+zip.Key, 1)
		}
		if template.Content != wantTemplate {
			t.Errorf("%s does not upload the released template, with the S3 location of each function", key)
		}
	}
	if len(folders) != 2 {
		t.Errorf("the stacks upload to %v, want a folder for each", folders)
	}

	t.Run("new code gets a new key", func(t *testing.T) {
		check(t, os.WriteFile(filepath.Join(release, functions[0]+".zip"), []byte("upgraded"), 0o666))
		address := `module.archive["orders"].aws_s3_object.function["` + functions[0] + `.zip"]`
		if key := example.plan(t)[address].Key; key == "" || key == planned[address].Key {
			t.Errorf("the key is %q, and was %q", key, planned[address].Key)
		}
	})

	t.Run("mistakes are refused", func(t *testing.T) {
		source, err := filepath.Abs(checkout)
		check(t, err)
		mistakes := textOf(t, "testdata/mistakes.tf")
		check(t, os.WriteFile(filepath.Join(string(example), "mistakes.tf"), []byte(mistakes), 0o666))
		output(t, example.command(t, "get"))
		wantRefusal(t, example.command(t, "plan", "-var", "checkout="+source),
			"no-stream: set either stream_arn or", "two-streams: set either stream_arn or", "names no zip file")
	})
}

func createStreamingTable(t *testing.T, name, ttlAttribute string, keys ...string) {
	t.Helper()
	var attributes, schema []row
	for i, key := range keys {
		attributes = append(attributes, row{"AttributeName": key, "AttributeType": "S"})
		schema = append(schema, row{"AttributeName": key, "KeyType": []string{"HASH", "RANGE"}[i]})
	}
	callDynamoDB(t, "CreateTable", row{
		"TableName": name, "AttributeDefinitions": attributes, "KeySchema": schema, "BillingMode": "PAY_PER_REQUEST",
		"StreamSpecification": row{"StreamEnabled": true, "StreamViewType": "NEW_AND_OLD_IMAGES"},
	})
	callDynamoDB(t, "UpdateTimeToLive", row{
		"TableName": name, "TimeToLiveSpecification": row{"Enabled": true, "AttributeName": ttlAttribute},
	})
}

// checkParameters expects the parameters that are not empty to be want, and the template to accept them all.
func checkParameters(t *testing.T, got, want map[string]string) {
	t.Helper()
	if refusals := translateTemplate(t).with(t, got).refusals(); len(refusals) > 0 {
		t.Errorf("the template refuses %v: %q", got, refusals)
	}
	maps.DeleteFunc(got, func(_, value string) bool { return value == "" })
	if !maps.Equal(got, want) {
		t.Errorf("the parameters are %v, want %v", got, want)
	}
}

// tofuRoot is the folder of a root module, to be run by OpenTofu against moto.
type tofuRoot string

func (root tofuRoot) command(t *testing.T, verb string, args ...string) *exec.Cmd {
	env := []string{
		moto(t).endpoint(), "TF_INPUT=0", "TF_VAR_artifact_bucket=artifacts", "TF_VAR_alarm_email=" + alarmEmail,
	}
	cmd := command(t.Context(), env, "tofu", append([]string{verb, "-no-color"}, args...)...)
	cmd.Dir = string(root)
	return cmd
}

// init takes the provider from a mirror. The installed one is filed under Terraform's address, not OpenTofu's.
func (root tofuRoot) init(t *testing.T) {
	t.Helper()
	installed, err := filepath.Glob(filepath.Join(os.Getenv("TOFU_PLUGINS"), "*", "hashicorp", "aws", "*", "*"))
	if len(installed) != 1 {
		t.Fatalf("TOFU_PLUGINS holds no AWS provider: run this by make wrappers-test: %v", err)
	}
	output(t, root.command(t, "get"))
	providers := output(t, root.command(t, "providers"))
	address := regexp.MustCompile(`provider\[([^/]+/hashicorp/aws)\]`).FindSubmatch(providers)
	if address == nil {
		t.Fatalf("the AWS provider is not among these:\n%s", providers)
	}
	mirror := filepath.Join(string(root), "mirror")
	version := filepath.Join(mirror, string(address[1]), filepath.Base(filepath.Dir(installed[0])))
	check(t, os.MkdirAll(version, 0o777))
	check(t, os.Symlink(installed[0], filepath.Join(version, filepath.Base(installed[0]))))
	output(t, root.command(t, "init", "-plugin-dir", mirror))
}

// plannedResource holds the arguments of a stack or of an S3 object.
type plannedResource struct {
	Parameters   map[string]string
	Capabilities []string
	TemplateURL  string `json:"template_url"`

	Key, Source, Content string
}

// plan returns the resources to be made, by their addresses.
func (root tofuRoot) plan(t *testing.T) map[string]plannedResource {
	t.Helper()
	output(t, root.command(t, "plan", "-out", "plan"))
	plan := decode[struct {
		Changes []struct {
			Address string
			Change  struct{ After plannedResource }
		} `json:"resource_changes"`
	}](t, output(t, root.command(t, "show", "-json", "plan")))
	resources := map[string]plannedResource{}
	for _, resource := range plan.Changes {
		resources[resource.Address] = resource.Change.After
	}
	return resources
}

func TestWrapperForCDK(t *testing.T) {
	release, functions := unpackedRelease(t)
	app := filepath.Join(release, "cdk")
	modules := os.Getenv("CDK_MODULES")
	if modules == "" {
		t.Fatal("CDK_MODULES is not set: run this by make wrappers-test")
	}
	check(t, os.Symlink(modules, filepath.Join(app, "node_modules")))
	out := t.TempDir()
	// This is what cdk synth does.
	synth := func() *exec.Cmd {
		config := decode[struct{ App string }](t, []byte(textOf(t, filepath.Join(app, "cdk.json"))))
		env := []string{moto(t).endpoint(), "CDK_OUTDIR=" + out, "ALARM_EMAIL=" + alarmEmail}
		cmd := command(t.Context(), env, "sh", "-c", config.App)
		cmd.Dir = app
		return cmd
	}
	output(t, synth())

	parent := decode[cfnTemplate](t, []byte(textOf(t, filepath.Join(out, "Sessions.template.json"))))
	ids := map[string]string{}
	for id, resource := range parent.Resources {
		ids[resource.Type] = id
	}
	nestedID := ids["AWS::CloudFormation::Stack"]
	parameters := map[string]string{}
	for name, value := range cfnAs[map[string]any](t, parent.Resources[nestedID].Properties["Parameters"]) {
		parameters[name] = fmt.Sprint(value)
	}
	if parameters["StreamArn"] == "map[Fn::GetAtt:["+ids["AWS::DynamoDB::GlobalTable"]+" StreamArn]]" {
		parameters["StreamArn"] = ordersStream
	}
	checkParameters(t, parameters, map[string]string{
		"StreamArn": ordersStream, "PartitionKey": "SessionID", "TtlAttribute": "ExpiresAt", "Deletes": "ttl",
		"Monitoring": "essential", "AlarmEmail": alarmEmail,
	})
	url := fmt.Sprint(parent.Outputs["ArchiveUrl"].Value)
	if url != "map[Fn::GetAtt:["+nestedID+" Outputs.ArchiveUrl]]" {
		t.Errorf("the output ArchiveUrl is %s", url)
	}

	nested, err := filepath.Glob(filepath.Join(out, "*.nested.template.json"))
	if len(nested) != 1 {
		t.Fatalf("the nested templates are %q, want one: %v", nested, err)
	}
	resources := decode[cfnTemplate](t, []byte(textOf(t, nested[0]))).Resources
	for _, id := range functions {
		key := cfnAs[string](t, cfnAs[map[string]any](t, resources[id].Properties["CodeUri"])["Key"])
		if textOf(t, filepath.Join(out, "asset."+key)) != textOf(t, filepath.Join(release, id+".zip")) {
			t.Errorf("the asset of %s is not its zip", id)
		}
	}
	// CDK parses the template and writes it anew. Each parameter, rule, resource and output must come through.
	got := templateValues(t, nested[0])
	want := templateValues(t, filepath.Join(release, "template.yaml"))
	for path := range want {
		if got[path] != want[path] {
			t.Errorf("%s is %q, want %q", path, got[path], want[path])
		}
	}
	if len(got) != len(want) {
		t.Errorf("the nested template has %d values, want %d", len(got), len(want))
	}

	source := textOf(t, filepath.Join(app, "app.js"))
	for _, mistake := range []struct{ right, wrong, refusal string }{
		{"table.tableStreamArn", "undefined", "set StreamArn or KinesisStreamArn"},
		{"Monitoring:", "Monitor:", "'Monitor' was not found"},
		{"output('ArchiveUrl')", "output('Archive')", "'Archive' was not found"},
	} {
		edited := strings.Replace(source, mistake.right, mistake.wrong, 1)
		check(t, os.WriteFile(filepath.Join(app, "app.js"), []byte(edited), 0o666))
		wantRefusal(t, synth(), mistake.refusal)
	}
}

// templateValues returns each value of a translated template by its path, spelled in one way where there are several.
func templateValues(t *testing.T, file string) map[string]string {
	t.Helper()
	values := map[string]string{}
	var walk func(path string, node any)
	walk = func(path string, node any) {
		switch node := node.(type) {
		case map[string]any:
			for key, value := range node {
				walk(path+"/"+key, value)
			}
		case []any:
			var words []string
			for _, value := range node {
				words = append(words, fmt.Sprint(value))
			}
			switch filepath.Base(path) {
			case "Fn::GetAtt":
				values[path] = strings.Join(words, ".")
			case "DependsOn":
				values[path] = strings.Join(slices.Sorted(slices.Values(words)), " ")
			default:
				for i, value := range node {
					walk(fmt.Sprintf("%s/%d", path, i), value)
				}
			}
		default:
			values[path] = fmt.Sprint(node)
		}
	}
	walk("", decode[any](t, output(t, python(t, "testdata/translate.py", file))))
	return values
}

// wantRefusal runs cmd, which must fail and give each of the reasons.
func wantRefusal(t *testing.T, cmd *exec.Cmd, reasons ...string) {
	t.Helper()
	text, err := cmd.CombinedOutput()
	for _, reason := range reasons {
		if err == nil || !strings.Contains(strings.Join(strings.Fields(string(text)), " "), reason) {
			t.Errorf("%s: %v, want it to fail with %q:\n%s", cmd, err, reason, text)
		}
	}
}

func textOf(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	check(t, err)
	return string(text)
}
