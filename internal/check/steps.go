package check

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf16"

	json "github.com/go-json-experiment/json/v1"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/ui"
)

// Step is one stage of setting up a stack. Its commands are quoted for a POSIX shell.
type Step struct {
	Title    string   `json:"title"`
	Commands []string `json:"commands"`
}

// continuation carries a command on to the next line.
const continuation = " \\\n  "

const enableStream = "StreamEnabled=true,StreamViewType=NEW_AND_OLD_IMAGES"

// steps puts TTL last: an item that expires before the stack reads the stream may be lost.
func (c Checker) steps(t table, parameters []Parameter, complete bool, backfills []string) []Step {
	var steps []Step
	if t.streamARN == "" {
		steps = append(steps, c.streamStep(t))
	}
	if c.elsewhere() {
		steps = append(steps, Step{
			Title: "Have the account " + c.table.Account + " let this one read the table's stream: " +
				"ttlarchive policy prints what it must allow.",
			Commands: []string{},
		})
	}
	stack := stackName(c.table)
	steps = append(steps, c.deployStep(t, stack, parameters, complete))
	if len(backfills) > 0 {
		steps = append(steps, Step{
			Title: "Preview a TTL for the items that cannot expire. " +
				"Choose the attribute and the --after that suit them, then add --yes, in this order:",
			Commands: backfills,
		})
	}
	steps = append(steps, Step{
		Title:    "Check the stack:",
		Commands: []string{"ttlarchive check --stack " + stack + c.regionFlag()},
	})
	switch {
	case t.ttlOff && t.ttlAttribute == "":
		steps = append(steps, Step{
			Title:    "Only when that check says so, turn TTL on with the command that it prints.",
			Commands: []string{},
		})
	case t.ttlOff:
		steps = append(steps, Step{
			Title:    "Only when that check says so, turn TTL on:",
			Commands: []string{c.enableTTLCommand(t.name, t.ttlAttribute)},
		})
	}
	return steps
}

func (c Checker) streamStep(t table) Step {
	update := c.tableCommand("update-table", t.name) + continuation + "--stream-specification "
	wait := c.tableCommand("wait table-exists", t.name)
	enable := []string{update + enableStream, wait}
	where := "If a template owns the table, make the change there:"
	if c.elsewhere() {
		where = "Do it in the account " + c.table.Account + ". " + where
	}
	if !t.hasStream {
		return Step{Title: "Turn the stream on. " + where, Commands: enable}
	}
	return Step{
		Title:    "Replace the stream, then move its readers to the new ARN. " + where,
		Commands: append([]string{update + "StreamEnabled=false", wait}, enable...),
	}
}

// deployStep asks no question, unless the parameters are not complete.
func (c Checker) deployStep(t table, stack string, parameters []Parameter, complete bool) Step {
	step := Step{Title: "Deploy, from the folder that holds template.yaml:", Commands: []string{"sam build"}}
	if t.ttlAttribute == "" {
		step.Title = "Deploy, from the folder that holds template.yaml. " +
			"Give TtlAttribute when SAM asks for it, or add --ttl-attribute here for a command that asks nothing:"
	}
	mode := "--no-confirm-changeset --save-params"
	if !complete {
		// A guided deploy saves its own answers. --save-params would also save --guided, for every later deploy.
		mode = "--guided"
	}
	lines := []string{
		"sam deploy --stack-name " + stack + " --config-env " + stack + c.regionFlag(),
		mode + " --capabilities CAPABILITY_IAM --resolve-s3 --parameter-overrides",
	}
	if t.streamARN == "" {
		lookUp := c.tableCommand("describe-table", c.table.String()) + continuation +
			"--query Table.LatestStreamArn --output text"
		step.Commands = append(step.Commands, "stream_arn=$("+lookUp+")")
		// The shell refuses an empty value, with which the stack would make a table of its own.
		lines = append(lines, `StreamArn="${stream_arn:?}"`)
	}
	for _, parameter := range parameters {
		lines = append(lines, parameter.argument())
	}
	step.Commands = append(step.Commands, strings.Join(lines, continuation))
	return step
}

// enableTTLCommand gives the name in JSON, since the AWS CLI's shorthand gives commas and brackets a meaning.
func (c Checker) enableTTLCommand(table, attribute string) string {
	encoded, _ := json.Marshal(attribute) // strings always encode
	name := unprintable.ReplaceAllStringFunc(string(encoded), func(character string) string {
		var escaped strings.Builder
		for _, unit := range utf16.Encode([]rune(character)) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
		return escaped.String()
	})
	return c.tableCommand("update-time-to-live", table) + continuation +
		"--time-to-live-specification " + ui.ShellQuote(`{"Enabled":true,"AttributeName":`+name+`}`)
}

func (c Checker) tableCommand(operation, table string) string {
	return "aws dynamodb " + operation + flagWithValue("--table-name", table) + c.regionFlag()
}

// flagWithValue keeps a value that starts with a hyphen from being taken for a flag.
func flagWithValue(flag, value string) string {
	if strings.HasPrefix(value, "-") {
		return " " + flag + "=" + ui.ShellQuote(value)
	}
	return " " + flag + " " + ui.ShellQuote(value)
}

func (c Checker) regionFlag() string { return " --region " + ui.ShellQuote(c.AWS.Region) }

var (
	plainValue = regexp.MustCompile(`^[\w.:/-]+$`)
	// unquotable matches what SAM has no escape for, or a terminal must not be sent.
	unquotable     = regexp.MustCompile(`\\|\pC`)
	unprintable    = regexp.MustCompile(`\pC`)
	notInStackName = regexp.MustCompile(`[^A-Za-z0-9-]`)
)

// argument quotes twice, because SAM splits what the shell gives it again, at spaces and quotes.
func (p Parameter) argument() string {
	if plainValue.MatchString(p.Value) {
		return p.Name + "=" + p.Value
	}
	return ui.ShellQuote(p.Name + `="` + strings.ReplaceAll(p.Value, `"`, `\"`) + `"`)
}

// stackName differs for each table. It is never the table's bare name: the
// stack that owns the table may have that, and a deploy would replace it.
func stackName(table livetable.Ref) string {
	const prefix = "ttl-archive-"
	const maxLength = 40
	name := notInStackName.ReplaceAllString(table.Name, "-")
	name = name[:min(len(name), maxLength)]
	if name != table.String() {
		hash := sha256.Sum256([]byte(table.String()))
		name += fmt.Sprintf("-%x", hash[:3])
	}
	return prefix + name
}
