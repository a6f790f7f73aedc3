---Answers OpenSSH's questions, from the inventory or the terminal. ssh runs a script of ours for
---each, which leaves it in a file and reads the answer from a FIFO, never from a disk.
local Prompter = require("moonherd.transport.ssh.auth.prompter")
local auth = require("moonherd.transport.ssh.auth")
local failure = require("moonherd.transport.ssh.failure")
local files = require("moonherd.base.files")
local passwords = require("moonherd.transport.passwords")
local sensitive = require("moonherd.secrets.sensitive")
local text = require("moonherd.base.text")
local uv = require("luv")

-- With SSH_ASKPASS_PROMPT it is a notice, or asks for consent. Failing gives none.
local SCRIPT = [[
#!/bin/sh
[ -z "$SSH_ASKPASS_PROMPT" ] && cd "${0%/*}" || exit
[ -p answer ] || mkfifo answer || exit
exec 3<>answer
printf %s "$1" >question
printf @%sask@ TAG >&2
head -n 1 <&3 | grep -a .
]]

---@class moonherd.Askpass
---@field route moonherd.SshRoute
---@field password string? The inventory's, until it has been sent.
---@field answered string? The question that it was sent for.
---@field trial moonherd.PasswordTrial?
---@field has_typed boolean? The host asked for more after the password.
---@field prompter moonherd.SshPrompter?
---@field directory string
local Askpass = {}
Askpass.__index = Askpass

---@param route moonherd.SshRoute
---@return moonherd.Askpass? askpass nil if it would have no answers.
function Askpass.new(route)
  local settings = route.settings
  local password = sensitive.unwrap(settings.password)
  local may_ask = not settings["native-ssh"] or settings["batch-mode"] == false
  local prompter = may_ask and Prompter.open(route) or nil
  if password or prompter then
    return setmetatable({ route = route, password = password, prompter = prompter }, Askpass)
  end
end

---@param directory string A private one.
---@param tag string Of the mark "ask", which the script prints.
---@return string script To be saved there.
function Askpass:program(directory, tag)
  self.directory = directory
  return (SCRIPT:gsub("TAG", tag))
end

---ssh puts the user and host before a server's words, so a jump host cannot pose as the target.
---@param question string
---@return boolean
function Askpass:wants_password(question)
  local options = self.route.options
  local account = ("%s@%s"):format(options.user, options.hostkeyalias or options.hostname)
  return question == account .. "'s password"
    or question:sub(1, #account + 3) == "(" .. account .. ") "
      and (not self.prompter or question:lower():find("passwor", #account, true) ~= nil)
end

---@async
---@param question string
---@return string answer Empty for none.
function Askpass:answer_to(question)
  local is_interactive = question:find("^%(%S+@%S+%) ")
  local is_from_host = is_interactive or question:find("'s password$")
  local password = self.password
  if password and self:wants_password(question) then
    self.password = nil
    self.trial = passwords.try(self.route.runtime, auth.account(self.route), password)
    if self.trial then
      self.answered = question
      self.trial:sent()
      return password
    elseif not (self.prompter and is_interactive) then -- Else it may be asking for something else.
      failure.raise_wrong_password("Authentication failed: the host refused the password earlier")
    end
  elseif self.answered and (question == self.answered or question:find("'s password$")) then
    self:conclude(false)
    failure.raise_wrong_password("Authentication failed: the host refused the password")
  elseif not is_from_host and question:find("(yes/no", 1, true) then
    local may_ask = self.route.settings["batch-mode"] == false and self.prompter
    return may_ask and self.prompter:ask(question) or "no"
  end
  if self.trial and is_from_host then -- A refusal may now be of this answer.
    self.trial:close()
    self.has_typed = true
  end
  local answer = self.prompter and self.prompter:ask(question, not is_interactive)
  if not answer and is_from_host then -- ssh would try an empty one, which counts as a wrong one.
    local advice = "Check the user, and set private-key or password in the inventory"
    failure.raise("AUTH_ERROR", "Authentication failed: '%s' got no answer. %s", question, advice)
  end
  return answer or ""
end

---@async
function Askpass:answer()
  local question = text.trim(files.read(self.directory .. "/question")):gsub(":$", "")
  local answer = self:answer_to(question)
  local fifo = uv.fs_open(self.directory .. "/answer", "r+", 0)
  if fifo then -- Else ssh has ended meanwhile.
    uv.fs_write(fifo, answer .. "\n")
    uv.fs_close(fifo)
  end
end

---@param accepted boolean? Whether the answers let us in; nil if the connection ended otherwise.
function Askpass:conclude(accepted)
  if self.trial and (accepted or not self.has_typed) then
    self.trial:answered(accepted)
  end
  if accepted and self.prompter then
    self.prompter:succeed()
  end
end

function Askpass:__close()
  local _ <close> = self.trial
  local _ <close> = self.prompter
end

return Askpass
