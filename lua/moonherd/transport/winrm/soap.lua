---WS-Management's messages for a remote shell (MS-WSMV).
local system = require("moonherd.core.system")
local tables = require("moonherd.base.tables")
local text = require("moonherd.base.text")
local xml = require("moonherd.core.xml")

local M = {}

---The least that a server allows.
M.ENVELOPE_BYTES = 153600
---How long the server may hold a request that has nothing to report.
M.OPERATION_SECONDS = 20

local SHELL = "http://schemas.microsoft.com/wbem/wsman/1/windows/shell"
local TRANSFER = "http://schemas.xmlsoap.org/ws/2004/09/transfer"
local ADDRESSING = "http://schemas.xmlsoap.org/ws/2004/08/addressing"

M.DONE = SHELL .. "/CommandState/Done"

local ENVELOPE = table.concat({
  '<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope"',
  ' xmlns:a="' .. ADDRESSING .. '" xmlns:rsp="' .. SHELL .. '"',
  ' xmlns:w="http://schemas.dmtf.org/wbem/wsman/1/wsman.xsd"><s:Header>',
  "<a:To>%s</a:To>",
  '<a:ReplyTo><a:Address s:mustUnderstand="true">' .. ADDRESSING .. "/role/anonymous",
  "</a:Address></a:ReplyTo>",
  '<a:Action s:mustUnderstand="true">%s</a:Action>',
  "<a:MessageID>uuid:%s</a:MessageID>",
  '<w:ResourceURI s:mustUnderstand="true">' .. SHELL .. "/cmd</w:ResourceURI>",
  '<w:MaxEnvelopeSize s:mustUnderstand="true">' .. M.ENVELOPE_BYTES .. "</w:MaxEnvelopeSize>",
  '<w:Locale xml:lang="en-US" s:mustUnderstand="false"/>',
  "<w:OperationTimeout>PT" .. M.OPERATION_SECONDS .. "S</w:OperationTimeout>",
  "%s</s:Header><s:Body>%s</s:Body></s:Envelope>",
})

---@class moonherd.WsmanRequest
---@field action string
---@field body string
---@field options table<string, string>?

---@param value string
---@return string
local function escape(value)
  return (
    value:gsub('[&<>"]', { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;" })
  )
end

---@return string
local function uuid()
  local digits = (system.token() .. system.token()):upper()
  return ("%s-%s-4%s-8%s-%s"):format(digits:match("(........)(....)(...)(...)(............)"))
end

---@param url string
---@param request moonherd.WsmanRequest
---@param shell_id string?
---@return string
function M.envelope(url, request, shell_id)
  local headers = ""
  if shell_id then
    headers = '<w:SelectorSet><w:Selector Name="ShellId">%s</w:Selector></w:SelectorSet>'
    headers = headers:format(escape(shell_id))
  end
  if request.options then
    local options = tables.map(tables.sorted_keys(request.options), function(name)
      return ('<w:Option Name="%s">%s</w:Option>'):format(name, request.options[name])
    end)
    headers = ("%s<w:OptionSet>%s</w:OptionSet>"):format(headers, table.concat(options))
  end
  return ENVELOPE:format(escape(url), request.action, uuid(), headers, request.body)
end

---The code page is UTF-8. A shell that we never get to delete goes after ten idle minutes.
---@type moonherd.WsmanRequest
M.CREATE = {
  action = TRANSFER .. "/Create",
  options = { WINRS_CODEPAGE = "65001", WINRS_NOPROFILE = "FALSE" },
  body = "<rsp:Shell><rsp:IdleTimeOut>PT600S</rsp:IdleTimeOut>"
    .. "<rsp:InputStreams>stdin</rsp:InputStreams>"
    .. "<rsp:OutputStreams>stdout stderr</rsp:OutputStreams></rsp:Shell>",
}

---@type moonherd.WsmanRequest
M.DELETE = { action = TRANSFER .. "/Delete", body = "" }

---It runs in cmd.exe, since a server that agrees to skip that does not search the PATH.
---@param program string
---@param line string Its arguments.
---@return moonherd.WsmanRequest
function M.command(program, line)
  local body = "<rsp:CommandLine><rsp:Command>%s</rsp:Command>"
    .. "<rsp:Arguments>%s</rsp:Arguments></rsp:CommandLine>"
  return {
    action = SHELL .. "/Command",
    options = { WINRS_CONSOLEMODE_STDIN = "FALSE", WINRS_SKIP_CMD_SHELL = "FALSE" },
    body = body:format(escape(program), escape(line)),
  }
end

---@param command_id string
---@param base64 string
---@param last boolean
---@return moonherd.WsmanRequest
function M.send(command_id, base64, last)
  local body = '<rsp:Send><rsp:Stream Name="stdin" CommandId="%s"%s>%s</rsp:Stream></rsp:Send>'
  return {
    action = SHELL .. "/Send",
    body = body:format(escape(command_id), last and ' End="true"' or "", base64),
  }
end

---@param command_id string
---@return moonherd.WsmanRequest
function M.receive(command_id)
  local body =
    '<rsp:Receive><rsp:DesiredStream CommandId="%s">stdout stderr</rsp:DesiredStream></rsp:Receive>'
  return { action = SHELL .. "/Receive", body = body:format(escape(command_id)) }
end

---@param command_id string
---@return moonherd.WsmanRequest
function M.terminate(command_id)
  local body = '<rsp:Signal CommandId="%s"><rsp:Code>%s/signal/terminate</rsp:Code></rsp:Signal>'
  return { action = SHELL .. "/Signal", body = body:format(escape(command_id), SHELL) }
end

---@param elements moonherd.XmlElement[]
---@param name string
---@return moonherd.XmlElement? first The first of that name that has text or attributes.
function M.find(elements, name)
  for _, element in ipairs(elements) do
    if element.name == name and (element.text ~= "" or next(element.attributes)) then
      return element
    end
  end
end

---@class moonherd.WsmanFault
---@field code integer? Windows's number for it.
---@field message string

---@param status integer
---@param body string
---@return moonherd.XmlElement[]? elements
---@return moonherd.WsmanFault? fault
function M.parse(status, body)
  local elements = xml.elements(body)
  if not elements or elements[1].name ~= "Envelope" then
    return nil, { message = ("it answered with HTTP %d, and not as WinRM does"):format(status) }
  elseif status == 200 then
    return elements
  end
  local detail = M.find(elements, "WSManFault")
  local reason = M.find(elements, "Message") or M.find(elements, "Text")
  return nil,
    {
      code = detail and math.tointeger(detail.attributes.Code),
      message = reason and text.trim(reason.text) or ("it answered with HTTP %d"):format(status),
    }
end

return M
