package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/retrywise-go/retrywise/internal/redact"
)

// A command is one of the program's subcommands.
type command struct {
	name, operands, summary string
	details                 string
	// least and most bound the number of operands. A negative most is no bound.
	least, most int
	// define declares the command's own flags, and returns what runs once they are parsed.
	define func(*flag.FlagSet) action
}

type action func(ctx context.Context, c *console, operands []string) error

var commands = []*command{&serveCommand, &loopsCommand, &explainCommand, &policyCommand, &tasksCommand, &resolveCommand, &forgetCommand}

// A usageError is a mistake in the command line.
type usageError string

func (e usageError) Error() string { return string(e) }

// run is the whole program. It returns 0 for success, 1 for an error and 2 for a usageError.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	if len(args) == 0 {
		printOverview(stderr)
		return 2
	}
	c := &console{in: stdin, out: bufio.NewWriter(stdout), messages: stderr, colour: wantsColour(stdout)}
	err := dispatch(ctx, c, args)
	if err = cmp.Or(err, c.out.Flush()); err == nil {
		return 0
	}
	c.warn("%s", withoutPasswords(strings.TrimPrefix(err.Error(), "retrywise: "), args))
	if _, misused := errors.AsType[usageError](err); misused {
		return 2
	}
	return 1
}

func dispatch(ctx context.Context, c *console, args []string) error {
	name, args := args[0], args[1:]
	if slices.Contains([]string{"help", "-h", "-help", "--help"}, name) {
		if len(args) == 0 {
			printOverview(c.out)
			return nil
		}
		name, args = args[0], []string{"-h"}
	}
	i := slices.IndexFunc(commands, func(cmd *command) bool { return cmd.name == name })
	if i < 0 {
		return usageError(fmt.Sprintf(`%q is not a command; see "retrywise help"`, name))
	}
	cmd := commands[i]
	flags := flag.NewFlagSet(name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.BoolVar(&c.json, "json", false, "print one JSON object")
	act := cmd.define(flags)

	operands, err := parseAnywhere(flags, args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprintf(c.out, "Usage: %s\n\n%s\n\nFlags:\n", cmd.usage(), cmd.details)
		flags.SetOutput(c.out)
		flags.PrintDefaults()
		return nil
	case err != nil:
		return usageError(fmt.Sprintf(`%v; see "retrywise help %s"`, err, name))
	case len(operands) < cmd.least || cmd.most >= 0 && len(operands) > cmd.most:
		return usageError(fmt.Sprintf(`usage: %s; see "retrywise help %s"`, cmd.usage(), name))
	}
	return act(ctx, c, operands)
}

func (cmd *command) usage() string {
	return strings.TrimSpace("retrywise " + cmd.name + " [flags] " + cmd.operands)
}

// parseAnywhere takes flags from before, between and after the operands, up to a "--".
func parseAnywhere(flags *flag.FlagSet, args []string) (operands []string, err error) {
	var literal []string
	if i := slices.Index(args, "--"); i >= 0 {
		args, literal = args[:i], args[i+1:]
	}
	for {
		if err := flags.Parse(args); err != nil {
			return nil, err
		}
		if flags.NArg() == 0 {
			return append(operands, literal...), nil
		}
		operands, args = append(operands, flags.Arg(0)), flags.Args()[1:]
	}
}

func printOverview(w io.Writer) {
	fmt.Fprint(w, "retrywise paces and retries LLM calls, and shows where retries spent money and why work stopped.\n\n")
	fmt.Fprint(w, "Usage: retrywise COMMAND [flags] [operands]\n\nCommands:\n")
	for _, cmd := range commands {
		fmt.Fprintf(w, "  %-8s %s\n", cmd.name, cmd.summary)
	}
	fmt.Fprint(w, "\nEach takes -json. Run \"retrywise help COMMAND\" for the rest.\n")
}

// withoutPasswords covers an error that quotes a store's URL, however malformed or misplaced.
func withoutPasswords(message string, args []string) string {
	for _, arg := range args {
		userinfo := arg[:max(0, strings.LastIndex(arg, "@"))]
		if _, after, ok := strings.Cut(userinfo, "://"); ok {
			userinfo = after
		}
		if strings.Contains(userinfo, ":") {
			quoted := strconv.Quote(userinfo)
			message = strings.NewReplacer(userinfo+"@", "REDACTED@", quoted[1:len(quoted)-1]+"@", "REDACTED@").Replace(message)
		}
	}
	return redact.Credentials(message)
}
