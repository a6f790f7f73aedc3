---For a type's `conflicts`, where only some of its properties can fight.
---@param earlier table
---@param later table
---@param names string[] The properties that can have only one value.
---@return string? why
return function(earlier, later, names)
  if earlier.absent then
    return nil
  elseif later.absent then
    return "it removes what that makes"
  end
  for _, name in ipairs(names) do
    local both_given = earlier[name] ~= nil and later[name] ~= nil
    if both_given and tostring(earlier[name]) ~= tostring(later[name]) then
      return ("they disagree on '%s'"):format(name)
    end
  end
end
