package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// checkUsage makes a mistyped verb, shell or help topic wrong usage. Left to
// itself, cobra answers some of those with a help page and success.
func checkUsage(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	root.Args = unknownCommand
	root.RunE = showHelp
	root.PersistentPreRunE = checkRepeatedFlags
	root.SetFlagErrorFunc(explainUnknownFlag)
	root.PersistentFlags().VisitAll(watchForRepeats)
	for _, cmd := range root.Commands() {
		cmd.SuggestFor = verbSynonyms[cmd.Name()]
		cmd.Flags().VisitAll(watchForRepeats)
		switch {
		case cmd.Name() == "completion":
			cmd.Args = unknownCommand
			cmd.RunE = showHelp
			cmd.Example = "  source <(ttlarchive completion bash)"
		case cmd.Name() == "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				topic, rest, err := root.Find(args)
				return cmp.Or(err, unknownCommand(topic, rest))
			}
		case cmd.ValidArgsFunction == nil && cmd.Use == cmd.Name(): // it takes no files
			cmd.ValidArgsFunction = cobra.NoFileCompletions
		}
	}
}

// singleValue is the value of a flag that keeps only the last one it is given.
type singleValue struct {
	pflag.Value
	given   bool
	dropped bool // an earlier value differed
}

func (v *singleValue) Set(text string) error {
	before := v.String()
	err := v.Value.Set(text)
	if v.given && v.String() != before {
		v.dropped = true
	}
	v.given = true
	return err
}

func watchForRepeats(flag *pflag.Flag) {
	_, repeatable := flag.Value.(pflag.SliceValue)
	_, watched := flag.Value.(*singleValue)
	if !repeatable && !watched && flag.Value.Type() != "bool" {
		flag.Value = &singleValue{Value: flag.Value}
	}
}

// Whoever repeats one of these flags may well mean both values, and would get a
// wrong result from the last alone.
var (
	listFlags  = []string{"columns", "exclude-attributes", "only", "skip"}
	scopeFlags = []string{"archive", "stack", "failures", "table", "from", "to", "profile"}
)

// checkRepeatedFlags refuses a repeated list flag or scope flag. Any other only gets
// a warning, since a script may override its own default by giving the flag again.
func checkRepeatedFlags(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		value, watched := flag.Value.(*singleValue)
		if !watched || !value.dropped {
			return
		}
		repeated := fmt.Sprintf("--%s is given more than once, with different values", flag.Name)
		switch {
		case flag.Name == "keys":
			err = fmt.Errorf("%s: join the files into one", repeated)
		case slices.Contains(listFlags, flag.Name):
			err = fmt.Errorf("%s: give it once, with commas between the entries", repeated)
		case slices.Contains(scopeFlags, flag.Name) && cmd.Name() != "generate":
			err = fmt.Errorf("%s: give it once, and run the command again for the other", repeated)
		default:
			cmd.PrintErrf("ttlarchive: warning: %s: only the last counts\n", repeated)
		}
	})
	return err
}

func showHelp(cmd *cobra.Command, _ []string) error { return cmd.Help() }

// What people try before they have read the help.
var (
	verbSynonyms = map[string][]string{
		"find":  {"query", "search", "get", "list"},
		"erase": {"delete", "remove", "forget"},
	}
	flagSynonyms = map[string]string{"since": "from", "until": "to", "key": "pk", "bucket": "archive"}
	notVerbs     = map[string]string{
		"deploy":  "SAM deploys a stack, and ttlarchive check --table NAME prints the commands for your table",
		"version": "did you mean --version?",
	}
)

// explainUnknownFlag adds advice when a verb lacks a flag that another verb, or another program, has.
func explainUnknownFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	name := unknown.GetSpecifiedName()
	has := func(flag string) bool { return cmd.Flags().Lookup(flag) != nil }
	switch {
	case name == "yes" && has("dry-run"):
		return fmt.Errorf("%w: leave it out, as %s goes ahead unless you give --dry-run", err, cmd.Name())
	case has(flagSynonyms[name]):
		return fmt.Errorf("%w: did you mean --%s?", err, flagSynonyms[name])
	}
	return err
}

// unknownCommand refuses what is left once cobra has taken the commands it knows.
func unknownCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if advice, found := notVerbs[args[0]]; found {
		return fmt.Errorf("unknown command %q: %s", args[0], advice)
	}
	cmd.SuggestionsMinimumDistance = 2
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %q: did you mean %s?", args[0], strings.Join(near, " or "))
	}
	return fmt.Errorf("unknown command %q", args[0])
}

// noArgs does not quote the stray argument, which may well be an item's key.
func noArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes only flags: "+
			"put a flag before each value, and quotes around one with spaces", cmd.Name())
	}
	return nil
}

// usageHint follows the message about wrong usage.
func usageHint(cmd *cobra.Command) string {
	if cmd.Example == "" {
		cmd = cmd.Root()
	}
	return fmt.Sprintf("\nExamples:\n%s\n\nRun '%s --help' for more.\n", cmd.Example, cmd.CommandPath())
}
