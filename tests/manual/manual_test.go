// Package manual tests that the manual keeps up with the code. Its manifests are applied in tests/integration.
package manual

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

var project = os.DirFS("../..")

// read returns the files that match any of the patterns, by path.
func read(g Gomega, patterns ...string) map[string]string {
	files := map[string]string{}
	for _, pattern := range patterns {
		names, _ := fs.Glob(project, pattern) // the patterns are valid
		g.Expect(names).NotTo(BeEmpty(), pattern)
		for _, name := range names {
			text, err := fs.ReadFile(project, name)
			g.Expect(err).NotTo(HaveOccurred())
			files[name] = string(text)
		}
	}
	return files
}

// captures returns what the first group of a pattern matches, each time.
func captures(pattern *regexp.Regexp, text string) (found []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

var (
	// constants matches a declaration, with its comment.
	constants = regexp.MustCompile(`(?m)^((?://.*\n)*)const (\((?s:.*?)\n\)|.*)`)
	reason    = regexp.MustCompile(`\bReason = "(\w+)"`)
)

// Events explain themselves, so reasons are left out where the comment on their declaration speaks of an event.
func TestEveryReasonIsExplained(t *testing.T) {
	g := NewWithT(t)
	pages := read(g, "docs/troubleshooting.md", "docs/tasks.md")
	_, stalled, _ := strings.Cut(pages["docs/troubleshooting.md"], "\n## Stalled\n")
	stalled, _, _ = strings.Cut(stalled, "\n## ")

	var seen, missing []string
	for file, code := range read(g, "internal/*/*.go", "internal/*/*/*.go") {
		for _, declaration := range constants.FindAllStringSubmatch(code, -1) {
			comment, where := declaration[1], pages["docs/troubleshooting.md"]+pages["docs/tasks.md"]
			if strings.HasSuffix(file, "_test.go") || strings.Contains(comment, "event") {
				continue
			} else if strings.Contains(comment, "Stalled") {
				where = stalled
			}
			for _, name := range captures(reason, declaration[2]) {
				if seen = append(seen, name); !strings.Contains(where, "`"+name+"`") {
					missing = append(missing, name+" of "+file)
				}
			}
		}
	}
	g.Expect(seen).To(ContainElements("RolledBack", "HasOwnData", "Maintenance"))
	g.Expect(missing).To(BeEmpty(), "each needs a row in docs/troubleshooting.md")
}

var (
	codeBlock   = regexp.MustCompile("(?s)```.*?```")
	codeSpan    = regexp.MustCompile("`.*?`")
	link        = regexp.MustCompile(`\]\(([^):]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	g := NewWithT(t)
	pages, anchors := read(g, "*.md", "docs/*.md"), map[string]bool{}
	for page, text := range pages {
		pages[page] = codeBlock.ReplaceAllString(text, "")
		for _, title := range captures(heading, pages[page]) {
			anchors[page+"#"+strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title), ""), " ", "-")] = true
		}
	}

	var broken []string
	for page, text := range pages {
		for _, target := range captures(link, codeSpan.ReplaceAllString(text, "")) {
			place := path.Join(path.Dir(page), target)
			if strings.HasPrefix(target, "#") {
				place = page + target
			}
			if _, err := fs.Stat(project, place); err != nil && !anchors[place] {
				broken = append(broken, target+" in "+page)
			}
		}
	}
	g.Expect(broken).To(BeEmpty())
}

func TestTheIndexListsEveryPage(t *testing.T) {
	g := NewWithT(t)
	pages := read(g, "docs/*.md")
	listed := append(captures(link, pages["docs/README.md"]), "README.md")
	for page := range pages {
		g.Expect(listed).To(ContainElement(path.Base(page)), "docs/README.md should list it")
	}
}
