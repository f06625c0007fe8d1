from django.core.management import ManagementUtility, get_commands, load_command_class


class ConsoleUtility(ManagementUtility):
    """Django's command line, with a help page that lists the product's commands instead of Django's."""

    def main_help_text(self, commands_only: bool = False) -> str:
        if self.settings_exception:
            raise self.settings_exception
        if commands_only:
            return super().main_help_text(commands_only)
        summaries = {
            name: load_command_class(app, name).help
            for name, app in get_commands().items()
            if app.startswith("apps.")
        }
        summaries["migrate"] = "Bring the database up to date. The other commands do this when they start."
        lines = [f"  {name:<19}{summary}" for name, summary in sorted(summaries.items())]
        return "\n".join(["Commands:", *lines, "", "`help COMMAND` shows a command's options."])
