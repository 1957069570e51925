package valkey

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"holdfast.dev/holdfast/internal/engine/resp"
)

// readValue turns a setting's JSON into one or more lines of the config file, less the name.
func readValue(name string, raw []byte) ([]string, error) {
	items, isList, err := resp.ReadItems(raw)
	switch {
	case err != nil:
		return nil, err
	case name == "loadmodule":
		return readModules(items)
	case name == "save":
		line, err := readSave(strings.Fields(strings.Join(items, " ")))
		return []string{line}, err
	case wordSettings.match(name):
		return []string{joinWords(strings.Fields(strings.Join(items, " ")))}, nil
	case isList:
		return nil, errors.New("takes one value, not a list")
	}
	line, err := readSingle(name, items[0])
	return []string{line}, err
}

var booleans = map[string]string{"yes": "yes", "true": "yes", "no": "no", "false": "no"}

func readSingle(name, text string) (string, error) {
	boolean, isBoolean := booleans[strings.ToLower(text)]
	switch {
	case strings.ContainsAny(text, "\r\n"):
		return "", errors.New("must be one line; give each setting a key of its own")
	case sizeSettings.match(name):
		size, ok := resp.ParseSize(text)
		if !ok {
			return "", errors.New("must be a size such as 512mb, 2gb or 2Gi")
		}
		return resp.FormatSize(size), nil
	case isBoolean:
		return boolean, nil
	case name == "appendonly":
		return "", errors.New("must be yes or no")
	}
	return joinWords([]string{text}), nil
}

func readSave(words []string) (string, error) {
	if len(words) == 1 && booleans[strings.ToLower(words[0])] == "no" {
		words = nil
	}
	if len(words)%2 != 0 || slices.ContainsFunc(words, func(word string) bool {
		_, err := strconv.ParseUint(word, 10, 31)
		return err != nil
	}) {
		return "", errors.New(`must be pairs of seconds and changes, such as "3600 1 300 100", or "" for no snapshots`)
	}
	return joinWords(words), nil
}

// readModules makes a line of each module: its path, then its arguments.
func readModules(items []string) ([]string, error) {
	var lines []string
	for module := range strings.Lines(strings.Join(items, "\n")) {
		if strings.ContainsAny(module, `"'`) {
			return nil, errors.New("must be a path and arguments between spaces, with no quotes")
		}
		if words := strings.Fields(module); len(words) > 0 {
			for i, word := range words {
				words[i] = quote(word)
			}
			lines = append(lines, strings.Join(words, " "))
		}
	}
	if len(lines) == 0 {
		return nil, errors.New("must name a module")
	}
	return lines, nil
}

// joinWords writes the arguments of a setting. Kubernetes' binary units, which no server reads, become bytes.
func joinWords(words []string) string {
	if len(words) == 0 {
		return quote("")
	}
	written := make([]string, len(words))
	for i, word := range words {
		written[i] = quote(word)
		if size, ok := resp.ParseSize(word); ok && strings.HasSuffix(word, "i") {
			written[i] = strconv.FormatInt(size, 10)
		}
	}
	return strings.Join(written, " ")
}

var bareWord = regexp.MustCompile(`^[\w.,:/%*+=@-]+$`)

// quote writes text so that the server reads it as exactly one argument.
func quote(text string) string {
	if bareWord.MatchString(text) {
		return text
	}
	quoted := []byte{'"'}
	for _, c := range []byte(text) {
		switch {
		case c == '"' || c == '\\':
			quoted = append(quoted, '\\', c)
		case c < ' ' || c >= unicode.MaxASCII:
			quoted = fmt.Appendf(quoted, `\x%02x`, c)
		default:
			quoted = append(quoted, c)
		}
	}
	return string(append(quoted, '"'))
}
