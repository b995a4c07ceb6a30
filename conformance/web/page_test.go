package web_test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

// startDemo builds and runs the example on its fakes, and returns its URL.
func startDemo(t *testing.T) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "web")
	build := exec.Command("go", "build", "-o", program, "./examples/web")
	build.Dir = filepath.Join("..", "..")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	demo := exec.Command(program, "-addr", "127.0.0.1:0")
	demo.Env = []string{"TZ=UTC"} // and no keys
	return launch(t, demo, `(http://\S+)`)
}

// A page is the demo, as a viewer in Tokyo sees it.
type page struct{ *browser }

func openPage(t *testing.T, shared *browser, url string, width, height int, scheme string) page {
	t.Helper()
	p := page{&browser{t, shared.session}}
	phone := width < 600
	p.devtools("Emulation.setDeviceMetricsOverride", object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": phone}, nil)
	p.devtools("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": scheme}}}, nil)
	// A tab keeps its message and its stop, and a scenario outlives a test.
	p.command(http.MethodPost, "/url", object{"url": url + "/icon.svg"}, nil)
	p.eval(`sessionStorage.clear()`)
	resp, err := http.Post(url+"/api/scenario", "application/x-www-form-urlencoded", strings.NewReader("name=healthy"))
	if err != nil {
		t.Fatal(err)
	}
	resp.Body.Close()
	p.command(http.MethodPost, "/url", object{"url": url}, nil)
	p.await(`$("submit").disabled`, "false")
	return p
}

func (p page) reload() {
	p.t.Helper()
	p.command(http.MethodPost, "/refresh", object{}, nil)
	p.await(`$("simulate").hidden`, "false")
}

// run picks a scenario and a provider, which is empty for auto, and submits the form.
func (p page) run(scenario, pin string) {
	p.t.Helper()
	if p.eval(`$("scenario").value`) != scenario {
		const changes = `performance.getEntriesByName(new URL("api/scenario", location)).length`
		before := p.eval(changes)
		p.click(`#scenario [value="` + scenario + `"]`)
		p.await(changes+" > "+before+` && $("idle").checkVisibility()`, "true")
	}
	p.click(`[name=pin][value="` + pin + `"]`)
	p.click("#submit")
}

func TestBrowser(t *testing.T) {
	if os.Getenv("RETRYWISE_BROWSER") != "1" {
		t.Skip("set RETRYWISE_BROWSER=1 to drive Chromium")
	}
	url, shared := startDemo(t), newBrowser(t)
	shared.devtools("Emulation.setTimezoneOverride", object{"timezoneId": "Asia/Tokyo"}, nil)
	shared.devtools("Emulation.setLocaleOverride", object{"locale": "en-GB"}, nil)
	desktop := func(t *testing.T) page { return openPage(t, shared, url, 1100, 700, "light") }

	t.Run("says who answered", func(t *testing.T) {
		p := desktop(t)
		p.screenshot("idle")
		p.run("healthy", "")
		p.await(`seen("answered-by")`, "Answered by Atlas")
		p.want(`seen("fell-back")`, "")
		p.run("daily", "")
		p.await(`seen("answered-by")`, "Answered by Birch")
		p.want(`seen("fell-back")`, "Atlas is limited, so Birch stood in.")
		p.want(`document.activeElement.id`, "answered-by")
		p.screenshot("fell-back")
	})

	t.Run("counts down with the button disabled", func(t *testing.T) {
		p := desktop(t)
		start := time.Now()
		p.run("short", "atlas")
		p.await(`seen("scope")`, "Short wait")
		first := p.await(`[seen("countdown"), $("retry").disabled, $("submit").disabled]`, `0:\d\d,true,true`)
		p.await(`seen("countdown") < "`+first[:4]+`"`, "true")
		p.screenshot("short")
		if got := p.await(`[$("retry").disabled, seen("countdown")]`, "false,.*"); got != "false,Ready" || time.Since(start) < 15*time.Second {
			t.Fatalf("the button came on after %v, at %s", time.Since(start), got)
		}
		p.want(`$("status").textContent`, "You can try again now.")
		p.await(`$("scenario").value`, "healthy") // the menu does not go on showing a state that has ended
		p.screenshot("ready")
		p.click("#retry")
		p.await(`seen("answered-by")`, "Answered by Atlas")
	})

	t.Run("shows midnight Pacific in the viewer's zone and switches", func(t *testing.T) {
		p := desktop(t)
		p.run("daily", "atlas")
		p.await(`seen("scope")`, "Daily limit")
		pacific, err := time.LoadLocation("America/Los_Angeles")
		if err != nil {
			t.Fatal(err)
		}
		y, m, d := time.Now().In(pacific).Date()
		midnight := time.Date(y, m, d+1, 0, 0, 0, 0, pacific).In(time.FixedZone("", 9*3600))
		if shown := p.eval(`seen("ready-at")`); !strings.HasSuffix(shown, midnight.Format("15:04:05")+" GMT+9") {
			t.Errorf("%q is not %v", shown, midnight)
		}
		p.await(`[seen("countdown"), $("retry").disabled, seen("switch")]`, `[\d: dh]+,true,Use Birch now`)
		p.screenshot("daily")
		p.click("#switch")
		p.await(`seen("answered-by")`, "Answered by Birch")
		p.want(`$("form").elements.pin.value`, "birch")
	})

	t.Run("offers nothing when both are limited", func(t *testing.T) {
		p := desktop(t)
		p.run("both", "")
		p.await(`[seen("countdown"), $("retry").disabled, seen("switch")]`, `1:\d\d,true,`)
	})

	t.Run("does not offer each limited provider in turn", func(t *testing.T) {
		p := desktop(t)
		p.run("both", "atlas")
		p.await(`seen("switch")`, "Use Birch now") // nothing is known of Birch yet
		p.click("#switch")
		p.await(`seen("stop-title")`, "Birch is at its limit")
		p.want(`seen("switch")`, "")
		p.run("both", "atlas")
		p.await(`seen("stop-title")`, "Atlas is at its limit")
		p.want(`seen("switch")`, "")
		p.screenshot("both")
	})

	t.Run("tries again with the provider on show", func(t *testing.T) {
		for _, scenario := range []string{"key", "daily"} {
			p := desktop(t)
			p.run(scenario, "atlas")
			p.await(`seen("retry")`, "Try again")
			p.click(`[name=pin][value="birch"]`)
			p.click("#retry")
			p.await(`seen("answered-by")`, "Answered by Birch")
			p.want(`seen("mode-hint")`, "Only Birch will see your message.")
		}
	})

	t.Run("blames no provider for its own budget", func(t *testing.T) {
		p := desktop(t)
		p.run("budget", "atlas")
		p.await(`seen("stop-title")`, "This demo has spent its own budget")
		p.want(`/Atlas|Birch|provider/.test($("stop").innerText)`, "false")
		p.click(`[name=pin][value="birch"]`)
		p.want(`[$("submit").disabled, $("retry").disabled]`, "true,true")
		p.screenshot("budget")
	})

	t.Run("keeps the message and the countdown over a reload", func(t *testing.T) {
		p := desktop(t)
		p.write("#message", "Where is it?")
		p.reload()
		p.want(`$("message").value`, "Where is it?")
		p.run("both", "birch")
		first := p.await(`seen("countdown")`, `1:\d\d`)
		p.await(`seen("countdown") < "`+first+`"`, "true")
		p.reload()
		p.want(`[$("message").value, $("form").elements.pin.value, seen("stop-title"), $("submit").disabled]`, "Where is it?,birch,Birch is at its limit,true")
		p.want(`/^\d:\d\d$/.test(seen("countdown")) && seen("countdown") < "`+first+`"`, "true")

		// Another visitor ends the scenario, and with it the wait.
		p.eval(`fetch("api/scenario", {method: "POST", body: new URLSearchParams({name: "healthy"})})`)
		p.await(`[$("scenario").value, seen("stop-title"), $("submit").disabled]`, "healthy,,false")
	})

	t.Run("shows a bad key as an error, and does not fall back", func(t *testing.T) {
		p := desktop(t)
		p.run("key", "")
		p.await(`seen("stop-message")`, "Something went wrong on our side.")
		p.want(`[seen("scope"), seen("countdown"), seen("switch")]`, "Not finished,,")
		p.screenshot("key")
	})

	t.Run("shows an unknown time as unknown", func(t *testing.T) {
		p := desktop(t)
		p.run("unknown", "atlas")
		p.await(`[seen("countdown"), $("retry").disabled, seen("switch")]`, "Unknown,false,Use Birch now")
		p.want(`/\d|credit|billing/.test($("stop").innerText)`, "false")
		p.screenshot("unknown")
	})

	t.Run("shows an outage as no limit", func(t *testing.T) {
		p := desktop(t)
		p.run("outage", "")
		p.await(`[seen("scope"), seen("countdown"), seen("switch")]`, "Not finished,,")
		p.screenshot("outage")
	})

	t.Run("shows hostile text as text", func(t *testing.T) {
		const hostile = `<img src=x onerror="document.title='hacked'"><script>document.title='hacked'</script><b>bold</b>`
		p := desktop(t)
		p.write("#message", hostile)
		p.run("healthy", "")
		p.await(`seen("answered-by")`, "Answered by Atlas")
		p.want(`seen("summary")`, hostile+".")
		p.want(`$("output").querySelectorAll("img, script, b").length`, "0")

		// The fakes have plain names, so the stop is made up here.
		p.eval(`window.fetch = async () => Response.json(Object.fromEntries([["scope", "short"],
			...["message", "alternate", "alternate_label"].map((field) => [field, $("message").value])]), {status: 429})`)
		p.click("#submit")
		p.await(`seen("scope")`, "Short wait")
		p.want(`[seen("stop-message"), seen("switch")]`, hostile+",Use "+hostile+" now")
		p.want(`$("output").querySelectorAll("img, script, b").length`, "0")
	})

	for _, scheme := range []string{"light", "dark"} {
		t.Run("fits a phone in "+scheme, func(t *testing.T) {
			p := openPage(t, shared, url, 360, 740, scheme)
			p.screenshot("phone-idle-" + scheme)
			p.run("daily", "atlas")
			p.await(`seen("scope")`, "Daily limit")
			p.want(`document.documentElement.scrollWidth`, "360")
			p.want(`["scope", "switch"].map((id) => $(id).getBoundingClientRect()).every((r) => r.top >= 0 && r.bottom <= innerHeight)`, "true")
			p.screenshot("phone-daily-" + scheme)
			p.click("#switch")
			p.await(`seen("answered-by")`, "Answered by Birch")
			p.want(`document.documentElement.scrollWidth`, "360")
			p.screenshot("phone-answer-" + scheme)
		})
	}
}
