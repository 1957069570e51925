package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/yaml"
)

// console is the user's side of a command.
type console struct {
	in io.Reader
	// interactive is true where a question can be answered.
	interactive bool
	out, err    printer
	format      format
}

// progress is where to tell what is happening, which must not be amid JSON or YAML.
func (c console) progress() printer {
	if c.format != text {
		return c.err
	}
	return c.out
}

// HandleWarningHeader shows a warning from the API server.
func (c console) HandleWarningHeader(_ int, _, warning string) {
	c.err.say(yellow, "Warning: %s", warning)
}

// agrees asks a question, to which anything but yes means no.
func (c console) agrees(ctx context.Context, question string) bool {
	fmt.Fprint(c.err.to, escape(question), " [y/N] ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(c.in).ReadString('\n')
		answers <- answer
	}()
	var answer string
	select {
	case answer = <-answers:
	case <-ctx.Done():
	}
	if !strings.HasSuffix(answer, "\n") {
		fmt.Fprintln(c.err.to)
		return false
	}
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}

// style is an SGR code.
type style string

const (
	plain  style = ""
	bold   style = "1"
	faint  style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
)

// printer writes lines. It escapes all that it is given, so no text from a cluster can drive the terminal.
type printer struct {
	to       io.Writer
	coloured bool
}

func (p printer) say(s style, format string, args ...any) {
	line := escape(fmt.Sprintf(format, args...))
	if p.coloured && s != plain {
		line = "\x1b[" + string(s) + "m" + line + "\x1b[0m"
	}
	fmt.Fprintln(p.to, line)
}

func (p printer) blank() { fmt.Fprintln(p.to) }

type row struct {
	style style
	cells []string
}

func cells(s style, cells ...string) row { return row{s, cells} }

// table aligns rows before it colours them, since a tabwriter would count the codes as text.
func (p printer) table(rows ...row) {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 3, ' ', 0)
	for _, r := range rows {
		fmt.Fprintln(columns, strings.Join(each(r.cells, escape), "\t"))
	}
	_ = columns.Flush() // into memory
	for i, line := range slices.Collect(strings.Lines(aligned.String())) {
		p.say(rows[i].style, "%s", strings.TrimRight(line, " \n"))
	}
}

// escape spells out control characters, and those that reorder or hide text.
func escape(text string) string {
	return spellOut(text, func(r rune) string { return strings.Trim(strconv.QuoteRune(r), "'") })
}

func spellOut(text string, spell func(rune) string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(spell(r))
		}
	}
	return safe.String()
}

// format is the value of --output.
type format string

const text format = ""

var formats = []string{"json", "yaml"}

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	if !slices.Contains(formats, value) {
		return errors.New("must be json or yaml")
	}
	*f = format(value)
	return nil
}

// show prints items as --output asks, or else calls asText.
func show[T any](c console, items []T, asText func()) error {
	if c.format == text {
		asText()
		return nil
	}
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "    ")
	if err := encoder.Encode(map[string][]T{"items": append([]T{}, items...)}); err != nil {
		return err
	}
	// JSON lets the control characters from 0x7f on through.
	document := []byte(spellOut(encoded.String(), func(r rune) string {
		if r == '\n' || r > 0xffff {
			return string(r)
		}
		return fmt.Sprintf(`\u%04x`, r)
	}))
	var err error
	if c.format == "yaml" {
		if document, err = yaml.JSONToYAML(document); err != nil {
			return err
		}
	}
	_, err = c.out.to.Write(document)
	return err
}

// age is never negative, though clocks differ.
func age(from, to time.Time) string { return duration.HumanDuration(max(0, to.Sub(from))) }

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// some lists the first few names.
func some(names []string) string {
	const few = 10
	if len(names) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return strings.Join(names, ", ")
}

func each[T, R any](items []T, pick func(T) R) []R {
	picked := make([]R, len(items))
	for i, item := range items {
		picked[i] = pick(item)
	}
	return picked
}
