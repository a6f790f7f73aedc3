---The report's HTML. All that comes from a run is in one block of JSON, which the script shows as
---text. Should that ever go wrong, the page's policy lets no other script run and nothing load.
local SCRIPT = require("moonherd.output.exporters.report.script")
local STYLE = require("moonherd.output.exporters.report.style")
local json = require("moonherd.core.json")

local PAGE = [[
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; base-uri 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>moonherd run</title>
<style nonce="{nonce}">{style}</style>
<noscript>This report needs JavaScript. It loads nothing from the network.</noscript>
<header>
  <p><span id="status" class="pill"></span> <span id="about"></span></p>
  <h1 id="command"></h1>
  <pre id="error" class="error" hidden></pre>
  <div id="totals"></div>
</header>
<details id="parameters" hidden><summary>Parameters</summary></details>
<details id="messages" hidden><summary>Messages</summary></details>
<details id="planned" hidden open><summary>Planned changes</summary></details>
<details id="steps" open><summary>Steps</summary></details>
<section>
  <div id="tools">
    <h2>Hosts</h2>
    <label><input type="checkbox" id="failures"> Failures only</label>
    <input type="search" id="search" placeholder="Find a host or output" aria-label="Find a host or output">
    <select id="order" aria-label="Order">
      <option value="failed">Failed first<option value="run">As they ran<option value="slow">Slowest first
    </select>
    <span id="count" role="status"></span>
    <div class="row"><span></span><div id="axis" class="track"></div></div>
  </div>
  <div id="hosts"></div>
</section>
<script type="application/json" id="data">{data}</script>
<script nonce="{nonce}">{script}</script>
</html>
]]

---@param data table
---@return string html
return function(data)
  return (
    PAGE:gsub("{(%l+)}", {
      nonce = require("moonherd.core.system").token(),
      style = STYLE,
      script = SCRIPT,
      data = json.encode(data):gsub("<", "\\u003c"),
    })
  )
end
